#!/bin/sh
# A container engine and its client. A container is a folder in $ENGINE, and a process in a session
# of its own, which ignores SIGTERM and the end of stdin. Only `stop` and `rm` end it.
wanted=${DOCKER_HOST:-$CONTAINER_HOST}
case $1 in -H | --url) wanted=$2 && shift 2 ;; esac
[ "$wanted" = "$(cat "$ENGINE/address")" ] || { echo "cannot connect to the engine" >&2; exit 125; }
[ "$1" = container ] && shift
verb=$1 && shift
echo "$verb $*" >>"$ENGINE/requests"
cd "$ENGINE/containers" || exit
case $verb in
run)
    id=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
    while [ "$1" != image ]; do
        case $1 in
        --label=*) label=${1#*=} ;;
        --name) name=$2 && shift ;;
        -i | --rm) ;;
        *) echo "unknown flag: $1" >&2; exit 125 ;;
        esac
        shift
    done
    [ "$name" ] && grep -qsx "$name" ./*/name && { echo "the name is in use" >&2; exit 125; }
    mkdir "$id" && echo "$label" >"$id/label" && echo "$name" >"$id/name"
    exec 3<&0
    setsid "$SERVER" --ignore-term --ignore-eof <&3 &
    echo $! >"$id/pid"
    wait
    ;;
ps)
    for filter; do :; done
    grep -lsx "${filter#label=}" ./*/label | cut -d/ -f2 | while read -r id; do
        if [ "$1" = --all ] || [ -e "$id/pid" ]; then echo "$id"; fi
    done
    ;;
stop | rm)
    for id; do :; done
    [ -e "$id/pid" ] && kill -s KILL "$(cat "$id/pid")" && rm "$id/pid"
    [ "$verb" = stop ] || rm -r "$id"
    ;;
*) exec "$SERVER" ;;
esac
