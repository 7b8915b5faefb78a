-- admctl's JSON calls, for nginx and HAProxy. Each worker or thread has its own copy of this state.
--
-- A request is remembered from `admit` until its release is acknowledged. `keep_up` renews the
-- open ones, has those counted that passed unchecked, and repeats the releases that failed.

local admctl = { TIMEOUT_SECONDS = 1, TICK_SECONDS = 0.25 }

local gateway       -- as given to `start`
local flows = {}    -- by key
local lease_seconds = 30  -- until the daemon says
local problem, keeping_up

-- `given` has the daemon's `host` and `port`, the `pool`, and these functions: now(), warn(text),
-- spawn(work), connect() for a socket and whether it was used before, and keep(socket) for reuse.
function admctl.start(given)
  gateway = given
end

local function exchange(socket, call, body)
  socket:send(("POST /v1/%s HTTP/1.1\r\nHost: %s:%d\r\nContent-Type: application/json\r\n"
    .. "Content-Length: %d\r\n\r\n%s"):format(call, gateway.host, gateway.port, #body, body))
  local line, length = socket:receive("*l"), nil
  local status = line and tonumber(line:match("^HTTP/1%.1 (%d+)"))
  while line and line ~= "" do
    length = length or tonumber(line:lower():match("^content%-length: *(%d+)"))
    line = socket:receive("*l")
  end
  local reply = line and length and socket:receive(length)
  return reply and status, reply
end

-- The HTTP status, or nil if the daemon does not answer. A kept connection may have been closed.
local function post(call, flow, details)
  local began, status, reply = gateway.now(), nil, nil
  repeat
    local socket, reused = gateway.connect()
    if not socket then break end
    flow.sent = true
    status, reply = exchange(socket, call, flow.head .. details .. "}")
    if status then gateway.keep(socket) else socket:close() end
  until status or not reused or gateway.now() - began > admctl.TIMEOUT_SECONDS / 2

  if status == 200 or status == 429 then
    problem = nil
    lease_seconds = tonumber(reply:match('"lease_seconds":([%d.]+)')) or lease_seconds
  elseif not problem then
    problem = reply or "no answer"
    gateway.warn("admctl: requests pass unchecked: " .. problem)
  end
  return status ~= 503 and status or nil
end

-- Whatever bytes a caller sends, the JSON stays valid: a bad call would let the request through.
local function text(value)
  local function escape(byte) return ("%%%02X"):format(byte:byte()) end
  return '"' .. (value or ""):sub(1, 1000):gsub("[^%w@._:/-]", escape) .. '"'
end

-- One call at a time for a flow, so that its release cannot overtake its admission or a renewal.
local function claim(call, flow)
  flow.busy = true
  local status = post(call, flow, flow.details)
  flow.busy = false
  flow.due = gateway.now() + (status and lease_seconds / 3 or 0)
  return status
end

local function release(key, flow)
  local status = post("release", flow, "")
  if status then flows[key] = nil end
  return status
end

-- False if the request is refused. `key` is unique, and not of the caller's choosing.
function admctl.admit(key, source, class, tenant, size)
  if flows[key] then return true end  -- after an internal redirect
  local address = (source or ""):match("^[%x:.]+$") or ""
  local flow = {
    head = ('{"pool":"%s","flow":{"key":"%s","src_ip":"%s"}'):format(gateway.pool, key, address),
    details = (',"traffic_class":%s,"tenant":%s,"size":%d,"fails_open":true')
      :format(text(class), text(tenant), tonumber(size) or 0),
  }
  flows[key] = flow
  if claim("admit", flow) ~= 429 then return true end
  flows[key] = nil
  return false
end

-- Call this however the request ends. It does not wait.
function admctl.finish(key)
  local flow = flows[key]
  if not flow or flow.ended then return end
  flow.ended = gateway.now()
  flow.due = flow.ended + admctl.TIMEOUT_SECONDS  -- by when a call under way is over
  if not flow.sent then
    flows[key] = nil
  elseif not (flow.busy or problem) then
    gateway.spawn(function() release(key, flow) end)
  end
end

local function catch_up()
  local now, due = gateway.now(), {}
  for key, flow in pairs(flows) do
    if flow.ended and now - flow.ended > lease_seconds then
      flows[key] = nil
    elseif (flow.ended or not flow.busy) and flow.due <= now then
      due[key] = flow
    end
  end
  for key, flow in pairs(due) do
    if not (flow.ended or claim("adopt", flow)) then return end
    if flow.ended and flows[key] and not release(key, flow) then return end
  end
end

-- Call this every TICK_SECONDS. It returns whether any request is still remembered.
function admctl.keep_up()
  if not keeping_up then
    keeping_up = true
    local worked, why = pcall(catch_up)
    keeping_up = false
    if not worked then gateway.warn("admctl: " .. why) end
  end
  return next(flows) ~= nil
end

return admctl
