-- Applies each record, unless its key has a higher fence. script.rs builds the arguments.
--
-- Values and fences pass through as text. Lua only compares fences, which are below 2^53 and so exact.

local is_hash, ttl, fence_ttl, window = ARGV[1] == 'hash', ARGV[2], ARGV[3], ARGV[4]

-- Returns the sum of the replies. Lua's stack takes fewer than 8000 values, and an even step keeps pairs together.
local function call_in_steps(command, name, list, first, last)
  local sum = 0
  for start = first, last, 1000 do
    sum = sum + redis.call(command, name, unpack(list, start, math.min(start + 999, last)))
  end
  return sum
end

local function drop_other_fields(name, first, last)
  local is_wanted, others = {}, {}
  for index = first, last, 2 do is_wanted[ARGV[index]] = true end
  for _, field in ipairs(redis.call('HKEYS', name)) do
    if not is_wanted[field] then others[#others + 1] = field end
  end
  call_in_steps('HDEL', name, others, 1, #others)
end

local function set(key, value, milliseconds)
  if milliseconds == '0' then redis.call('SET', key, value) else redis.call('SET', key, value, 'PX', milliseconds) end
end

-- The record's values are ARGV[first..last], and the fields to drop follow them.
local function apply(name, fence_key, action, fence, owner, first, last, last_drop)
  local stored = redis.call('GET', fence_key)
  if stored then
    local found, found_owner = string.match(stored, '^(%d+) ?(.*)$')
    if not found then return 'corrupt', fence_key end
    if tonumber(found) > tonumber(fence) then return 'fence', found end
    if owner ~= '' and found_owner ~= '' and found_owner ~= owner and redis.call('EXISTS', name) == 1 then
      return 'owner', found_owner
    end
  end

  -- This fails if the key has another type. SET and DEL would not.
  local size = redis.call(is_hash and 'HLEN' or 'STRLEN', name)
  -- The hash may have expired since the plugin read it.
  if action == 'amend' and size == 0 then return 'gone', name end
  if action == 'delete' then
    redis.call('DEL', name)
  elseif is_hash then
    -- HSET comes first, because a full server refuses only a script's first write, and never refuses a removal.
    local added = call_in_steps('HSET', name, ARGV, first, last)
    if action == 'replace' and 2 * (size + added) > last - first + 1 then drop_other_fields(name, first, last) end
    call_in_steps('HDEL', name, ARGV, last + 1, last_drop)
    if ttl ~= '0' then redis.call('PEXPIRE', name, ttl) elseif size > 0 then redis.call('PERSIST', name) end
  else
    set(name, ARGV[first], ttl)
  end

  -- A script that fails keeps its earlier writes, so the fence is last.
  set(fence_key, owner == '' and fence or fence .. ' ' .. owner, action == 'delete' and window or fence_ttl)
end

local exceptions, at = {}, 5
for number = 1, #KEYS / 2 do
  local last = at + 4 + tonumber(ARGV[at + 3])
  local last_drop = last + tonumber(ARGV[at + 4])
  local ok, kind, detail =
    pcall(apply, KEYS[2 * number - 1], KEYS[2 * number], ARGV[at], ARGV[at + 1], ARGV[at + 2], at + 5, last, last_drop)
  if not ok then kind, detail = 'error', { err = type(kind) == 'table' and kind.err or tostring(kind) } end
  if kind then exceptions[#exceptions + 1] = { number, kind, detail } end
  at = last_drop + 1
end
return exceptions
