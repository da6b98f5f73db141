// Server-sent events from bytes that are cut anywhere, in time linear in their length.

/** A function that takes each chunk of bytes and gives the `{ event, data }` that it completes. */
export function eventReader() {
  const decoder = new TextDecoder();
  let unfinished = "";
  let afterReturn = false;
  let event = "";
  let data = [];
  return (bytes) => {
    let text = decoder.decode(bytes, { stream: true });
    if (text === "") return [];
    if (afterReturn && text[0] === "\n") text = text.slice(1);
    afterReturn = text.endsWith("\r");
    // Only the new text is searched, so a long line is not scanned again for each chunk.
    const lines = text.split(/\r\n?|\n/);
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    const events = [];
    for (const line of lines) {
      if (line === "") {
        if (data.length) events.push({ event: event || "message", data: data.join("\n") });
        event = "";
        data = [];
        continue;
      }
      const [start, field] = /^([^:]*):? ?/.exec(line);
      if (field === "event") event = line.slice(start.length);
      if (field === "data") data.push(line.slice(start.length));
    }
    return events;
  };
}
