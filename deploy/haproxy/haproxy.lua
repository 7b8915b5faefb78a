-- Joins admctl.lua to HAProxy: the action `lua.admctl` admits, and the filter of that name releases.
--
-- Nothing in HAProxy's Lua can wake another coroutine, but for a socket. So one task waits on the
-- socket for every answer, whoever has news writes it if the line is free, and requests poll.

local admctl = require("admctl")

local UNBUFFERED_BYTES = 4000  -- a longer write might have to wait, which a filter cannot
local RECONNECT_MS = 10
local QUICK_POLLS = 20

local host, port = os.getenv("ADMCTL_API"):match("^(.*):(%d+)$")

admctl.start {
  host = host, port = tonumber(port), pool = os.getenv("ADMCTL_POOL"),
  warn = core.Warning,
  wake = function() admctl.send(UNBUFFERED_BYTES) end,
  wait = function(flow)
    for _ = 1, QUICK_POLLS do
      if flow.is_asking then core.yield() end
    end
    while flow.is_asking do core.msleep(1) end
  end,
  answered = function() end,
  now = function()
    local now = core.now()
    return now.sec + now.usec / 1e6
  end,
  socket = function()
    local socket = core.tcp()
    socket:settimeout(admctl.TIMEOUT_SECONDS)
    return socket
  end,
}

core.register_task(function()
  while true do
    if admctl.is_connected() or admctl.has_news() then
      admctl.exchange()
    else
      core.msleep(RECONNECT_MS)
    end
  end
end)

-- A silent connection times out. That is what lets a process exit once a reload has retired it.
core.register_task(function()
  while true do
    core.msleep(math.floor(1000 * admctl.TICK_SECONDS))
    if not (admctl.is_idle() and core.get_info().Stopping == 1) then
      admctl.send(UNBUFFERED_BYTES)
    end
  end
end)

-- If a caller closes its side during the wait, HAProxy abandons this action and carries on with the
-- request. So a request is refused until it is admitted.
core.register_action("admctl", { "http-req" }, function(txn)
  local key = txn.f:uuid()
  txn:set_var("txn.admctl_key", key)
  txn:set_var("txn.admctl_retry_after", 1)
  local admitted, retry_after, refusal = admctl.admit(key, txn.f:src(),
    txn:get_var("txn.admctl_class"), txn:get_var("txn.admctl_tenant"),
    txn:get_var("txn.admctl_size"))
  if admitted then return txn:unset_var("txn.admctl_retry_after") end
  txn:set_var("txn.admctl_retry_after", retry_after)
  txn:set_var("txn.admctl_refusal", refusal)
end)

local Filter = { id = "admctl", flags = filter.FLT_CFG_FL_HTX }
Filter.__index = Filter

function Filter:new()
  return setmetatable({}, Filter)
end

-- A request is over when its reply is, or if it ends before a reply can begin. Unless the reply's
-- data is filtered, its analysis ends as soon as a WebSocket, or a body of unknown length, begins.
function Filter:start_analyze(_, channel)
  if channel:is_resp() then
    self.awaits_reply = true
    filter.register_data_filter(self, channel)
  end
end

-- Passes all data on. Without it, filtered data is never passed on at all.
function Filter:http_payload() end

function Filter:end_analyze(txn, channel)
  if channel:is_resp() or not self.awaits_reply then
    admctl.finish(txn:get_var("txn.admctl_key"))
  end
end

core.register_filter("admctl", Filter, function(class) return class end)
