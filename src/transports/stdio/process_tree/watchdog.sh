trap '' HUP INT QUIT TERM USR1 USR2 PIPE ALRM TSTP TTIN TTOU
PATH=/usr/bin:/bin:$PATH
if read -r servers; then
    read -r _
else
    for process in /proc/[0-9]*; do
        [ "$process" != /proc/$$ ] && [ "$process/fd/1" -ef /proc/$$/fd/1 ] &&
            servers="$servers ${process#/proc/}"
    done
fi
for signals in 'TERM CONT' KILL; do
    ticks=$1
    while [ $((ticks -= 1)) -ge 0 ]; do
        sleep "$2"
        left=
        for pid in $servers; do
            { kill -s 0 "$pid" || kill -s 0 -- "-$pid"; } && left="$left $pid"
        done
        servers=$left
    done
    detached=
    for pid in ${3:+$(grep -lsF "$3" /proc/[0-9]*/limits /proc/[0-9]*/environ | cut -d/ -f3 | sort -u)}; do
        read -r stat <"/proc/$pid/stat" && group=${stat##*) } && group=${group#* * } &&
            case " $$ $servers " in *" ${group%% *} "*) ;; *) detached="$detached $pid" ;; esac
    done
    for signal in $signals; do
        [ "$detached" ] && kill -s "$signal" $detached
        for pid in $servers; do
            kill -s "$signal" -- "-$pid" || [ "$signal" = TERM ] || kill -s "$signal" "$pid"
        done
        kill -s "$signal" 0
    done
done
