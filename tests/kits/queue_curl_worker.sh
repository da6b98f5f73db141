# Drains the queue at $URL, writing what it is told to $LOG. If it can remove a file in $STALLS, it
# stops while it holds a lease, so that a kill is sure to leave one behind.
send() {
  curl -s --noproxy '*' --max-time 30 "$URL/dispatch" -H "Authorization: Bearer $TOKEN" \
    -H 'Content-Type: application/json' -d "{\"event\":\"$1\",\"payload\":$2}"
}
taken='"reply":\{"id":"([0-9]+)","item":([0-9]+),"attempt":[0-9]+,"lease":"([^"]+)"'
while ((SECONDS < 600)); do
  if [[ $(send take '{"lease_seconds":1}') =~ $taken ]]; then
    id=${BASH_REMATCH[1]} item=${BASH_REMATCH[2]} lease=${BASH_REMATCH[3]}
    if [[ -e $STALLS/$item ]] && rm "$STALLS/$item"; then
      echo "stalled $$" >>"$LOG"
      exec sleep 600
    fi
    if [[ $(send ack "{\"id\":\"$id\",\"lease\":\"$lease\"}") == *'"skipped":false'* ]]; then
      echo "acked $item" >>"$LOG"
    fi
  else
    sleep 0.1
  fi
done
