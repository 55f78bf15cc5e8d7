# Prints one of the things that an admin needs from the stack's volumes.
cd /etc/covey/client || exit
case $1 in
token | link | grafana-password) cat "$1" ;;
ca) cat ca.crt ;;
*)
    echo "say what to show: token, link, ca or grafana-password" >&2
    exit 2
    ;;
esac
