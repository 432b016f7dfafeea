trap '' HUP INT QUIT TERM PIPE TSTP TTIN TTOU
system() { PATH=/usr/bin:/bin:$PATH "$@"; }
read -r _
system sleep "$1"
{ system sleep "$2"; kill -s KILL 0; } &
ids=$(client $3 | system grep -xE '[0-9a-f]{64}')
shift 3
for step; do
    [ "$ids" ] && client $step $ids
done
kill -s KILL 0
