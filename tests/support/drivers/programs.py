IDLE = "while :; do sleep 0.05; done"
COUNTED = 'echo once >> "$SHARED/starts"'
