-- Joins admctl.lua to HAProxy: the action `lua.admctl` admits, and the filter of that name releases.

local admctl = require("admctl")

local host, port = os.getenv("ADMCTL_API"):match("^(.*):(%d+)$")
local idle = {}  -- connections to the daemon

admctl.start {
  host = host, port = tonumber(port), pool = os.getenv("ADMCTL_POOL"),
  warn = core.Warning,
  spawn = core.register_task,
  keep = function(socket) table.insert(idle, socket) end,
  now = function()
    local now = core.now()
    return now.sec + now.usec / 1e6
  end,
  connect = function()
    if #idle > 0 then return table.remove(idle), true end
    local socket = core.tcp()
    socket:settimeout(admctl.TIMEOUT_SECONDS)
    if socket:connect(host, tonumber(port)) then return socket end
  end,
}

core.register_task(function()
  while true do
    admctl.keep_up()
    core.msleep(math.floor(1000 * admctl.TICK_SECONDS))
  end
end)

-- If a caller closes its side during the wait, HAProxy abandons this action and carries on with the
-- request. So a request is refused until it is admitted.
core.register_action("admctl", { "http-req" }, function(txn)
  local function var(name) return txn:get_var("txn.admctl_" .. name) end
  txn:set_var("txn.admctl_key", txn.f:uuid())
  txn:set_var("txn.admctl_refused", true)
  if admctl.admit(var("key"), txn.f:src(), var("class"), var("tenant"), var("size")) then
    txn:unset_var("txn.admctl_refused")
  end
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

function Filter:end_analyze(txn, channel)
  if channel:is_resp() or not self.awaits_reply then
    admctl.finish(txn:get_var("txn.admctl_key"))
  end
end

core.register_filter("admctl", Filter, function(class) return class end)
