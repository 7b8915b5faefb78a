-- KEYS[1] is the pool: a sorted set of flows, scored by when their leases end.
-- It answers with admctl's numbers for the outcomes.
local pool = KEYS[1]
local flow, limit, now, lease_end = ARGV[1], tonumber(ARGV[2]), ARGV[3], ARGV[4]
local ADMITTED, RENEWED, REJECTED = 1, 2, 3

redis.call("ZREMRANGEBYSCORE", pool, "-inf", now)
if redis.call("ZCARD", pool) >= limit and not redis.call("ZSCORE", pool, flow) then
  return REJECTED
end
return redis.call("ZADD", pool, lease_end, flow) == 1 and ADMITTED or RENEWED
