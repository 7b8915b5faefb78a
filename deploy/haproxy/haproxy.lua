-- Joins admctl.lua to HAProxy: the action `lua.admctl` admits, and the filter of that name releases.
--
-- HAProxy's Lua has no cheap way to wake another coroutine, and two must never read one socket at
-- once. So any request sends the queued events if no batch is in flight. One request reads the
-- reply for all, and the others poll. A background task reads replies that no request waits for,
-- and those for the requests that wait for a slot, which sleep.

local admctl = require("admctl")

local BATCH_BYTES = 8000  -- a longer write might block, which a filter may not
local POLL_MS, TICK_MS = 10, math.floor(1000 * admctl.TICK_SECONDS)
local MOST_ALARMS = 2048  -- over all threads: half of the connections that the daemon allows
local LONGEST_READ_SECONDS = 5 * admctl.TIMEOUT_SECONDS
local ENOENT = 2

collectgarbage("setpause", 400)  -- collect less often: each call makes a dozen garbage tables

local relay, thread = os.getenv("ADMCTL_SOCKET"), core.thread
local daemons = relay and "unix@" .. relay or os.getenv("ADMCTL_API")
for address in daemons:gmatch("[^,%s]+") do
  assert(address:find("^[%d.]+:%d+$") or address:find("^%[.*%]:%d+$") or address:find("@"),
    "ADMCTL_API takes IP addresses with ports. For a name, see `listen admctl` in haproxy.cfg.")
end
local wait_seconds = tonumber(os.getenv("ADMCTL_WAIT_SECONDS") or 0)
local reader, reading_since  -- a request's key, or "task"
local alarms, alarm_count, most_alarms = {}, 0, 0  -- the sockets of sleeping requests, by key

local function now()
  local time = core.now()
  return time.sec + time.usec / 1e6
end

-- HAProxy binds the relay's socket before it enters a chroot, and Lua calls it from inside.
local function reachable(address)
  local is_chrooted = relay and select(3, io.open(relay)) == ENOENT
  return is_chrooted and "unix@/" .. relay:match("[^/]*$") or address
end

-- Unlike core.msleep, this returns whenever HAProxy wakes the request, as it does on a hang-up.
local function nap(milliseconds)
  if milliseconds then act.wake_time(milliseconds) end
  coroutine.yield(true)  -- HAProxy resumes an action as if it had left one value
end

-- After a hang-up HAProxy runs the action once more, and logs an alert if it goes back to sleep.
-- A full buffer stops the reading too, but only in that last run does core.yield return at once.
local function has_hung_up(txn)
  if txn.req:may_recv() then return false end
  local runs = txn.f:cpu_calls()
  core.yield()
  return txn.f:cpu_calls() == runs
end

local function read_or_sleep(who, milliseconds)
  if reader and now() - reading_since < LONGEST_READ_SECONDS then
    return nap(milliseconds)
  end
  reader, reading_since = who, now()
  admctl.exchange()
  reader = nil
  if admctl.has_news() then admctl.send() end
end

local function rouse(key)
  local alarm = alarms[key]
  if not alarm then return end
  alarms[key], alarm_count = nil, alarm_count - 1
  alarm:close()
end

-- A socket's method arranges to be woken and then blocks, even through a hang-up. Inside gsub it
-- cannot block, and raises an error instead. The arrangement stands, so it ends the next nap.
local function would_block(call)
  return not pcall(string.gsub, "once", ".+", call)
end

local function set_alarm(key)
  local alarm = core.tcp()
  alarms[key], alarm_count = alarm, alarm_count + 1
  alarm:settimeout(wait_seconds + 1)
  would_block(function() alarm:connect(reachable(admctl.address())) end)
end

-- The one way to wake a coroutine is to close a socket that it is reading. So a sleeper reads an
-- idle connection to the daemon's address. If it cannot have one, it polls slowly.
local function sleep(key)
  local alarm = alarms[key]
  if alarm and would_block(function() alarm:receive(1) end) then return nap() end
  if alarm then
    rouse(key)
  elseif alarm_count < most_alarms then
    set_alarm(key)  -- it is read once it connects, as HAProxy 3.0 would call it closed until then
  end
  nap(TICK_MS)
end

local function wait(flow)
  while not has_hung_up(flow.request) do
    if not flow.is_asking then return end
    if flow.must_wait then sleep(flow.key) else read_or_sleep(flow.key, 1) end
  end
  core.done(act.CONTINUE)
end

local function name()
  local info = core.get_info()
  return ("haproxy %s %s/%d"):format(info.node, info.Pid, thread)
end

-- HAProxy 3.0 repeats a refused connection for seconds, and does not tell Lua. So close one that
-- has not opened in 0.1 s. Short sleeps add up to that only while HAProxy itself is running.
local function close_if_slow(socket)
  core.register_task(function()
    for _ = 1, 10 do core.msleep(10) end
    if not socket:getsockname() then socket:close() end
  end)
end

local function connect(address)
  local socket = core.tcp()
  socket:settimeout(admctl.TIMEOUT_SECONDS / 2)
  if not core.get_info().Version:find("^2%.[0-6]") then close_if_slow(socket) end
  local is_open, why = socket:connect(reachable(address))
  if is_open then return socket end
  socket:close()
  return nil, why
end

admctl.start {
  daemons = daemons, pool = os.getenv("ADMCTL_POOL"), batch_bytes = BATCH_BYTES,
  wait_seconds = wait_seconds, name = name, now = now, warn = core.Warning, connect = connect,
  wake = admctl.send, wait = wait, answered = function(flow) rouse(flow.key) end,
  sleep = function(seconds) core.msleep(math.floor(1000 * seconds)) end,
  -- If a socket's timer goes off while a reply is unread, HAProxy 2.6 stops reading until the next
  -- time, a second later. Setting the timeout afresh keeps the timer from going off while in use.
  -- That raises an error if the socket has closed, which the next read will find out.
  before_send = function(socket) pcall(socket.settimeout, socket, admctl.TIMEOUT_SECONDS) end,
}

core.register_task(function()
  most_alarms = MOST_ALARMS / core.get_info().Nbthread
  while true do
    if admctl.is_expecting() or admctl.has_news() then
      read_or_sleep("task", POLL_MS)
    else
      core.msleep(POLL_MS)
    end
  end
end)

-- An idle connection times out. After a reload, an open one stops the old process from exiting,
-- so it must stay open until the last release has been sent, and no longer.
core.register_task(function()
  while true do
    core.msleep(TICK_MS)
    if not admctl.is_idle() then admctl.send() end
  end
end)

-- If a caller closes its side during the wait, this action ends early and HAProxy carries on with
-- the request. So a request is refused until it is admitted.
core.register_action("admctl", { "http-req" }, function(txn)
  local key = txn.f:uuid()
  txn:set_var("txn.admctl_key", key)
  txn:set_var("txn.admctl_retry_after", 1)
  local admitted, retry_after, refusal = admctl.admit(key, txn.f:src(),
    txn:get_var("txn.admctl_class"), txn:get_var("txn.admctl_tenant"),
    txn:get_var("txn.admctl_size"), txn)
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

-- Forwards all data. Without this callback, HAProxy forwards no filtered data.
function Filter:http_payload() end

function Filter:end_analyze(txn, channel)
  if channel:is_resp() or not self.awaits_reply then
    local key = txn:get_var("txn.admctl_key")
    if reader == key then reader = nil end  -- its action was abandoned
    rouse(key)
    admctl.finish(key)
  end
end

core.register_filter("admctl", Filter, function(class) return class end)
