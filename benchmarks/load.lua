-- Writes for wrk, which must run one connection a thread so that each can track its own revision.
-- Arguments: worker or etcd; own or shared; the prefix of the prepared files; a target a thread.
-- Only `response` moves on, because wrk calls `request` once without sending the result.

local threads = {}

function setup(thread)
  table.insert(threads, thread)
  thread:set("number", #threads)
end

function init(args)
  server, shared, target = args[1], args[2] == "shared", args[3 + number]
  lines = io.lines(args[3] .. number)
  line, written, failed, revision = lines(), 0, 0, "0"
  reading = shared and server == "etcd"
end

local SWAP = '{"compare":[{"key":"%s","target":"MOD","result":"EQUAL","mod_revision":"%s"}],'
  .. '"success":[{"request_put":{"key":"%s","value":"%s"}}],'
  .. '"failure":[{"request_range":{"key":"%s"}}]}'

function request()
  if server == "worker" then
    local ending = shared and "}" or ',"expected_revision":' .. written .. "}"
    return wrk.format("POST", target, nil, line .. ending)
  elseif reading then
    return wrk.format("POST", "/v3/kv/range", nil, '{"key":"' .. target .. '"}')
  end
  return wrk.format("POST", "/v3/kv/txn", nil, SWAP:format(target, revision, target, line, target))
end

local function fail()
  failed = failed + 1
  wrk.thread:stop()
end

function response(status, headers, body)
  if status ~= 200 then return fail() end
  if server == "etcd" then
    if not body:find('"succeeded":true', 1, true) then
      -- A read, or a lost swap. That carries the current value too, so a retry is one request.
      revision, reading = body:match('"mod_revision":"(%d+)"') or "0", false
      return
    end
    revision, reading = body:match('"revision":"(%d+)"'), shared
  end
  written = written + 1
  local following = lines()
  if following then line = following else fail() end
end

function done(summary)
  local errors = summary.errors
  local written, failed = 0, errors.connect + errors.read + errors.write
  for _, thread in ipairs(threads) do
    written, failed = written + thread:get("written"), failed + thread:get("failed")
  end
  print(written .. " " .. failed)
end
