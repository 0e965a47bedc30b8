-- Returns the numbers of the commands that the user may not run. Each argument is one command, as a JSON list. Nothing is written.

local denied = {}
-- Redis 6 can't say.
if not redis.acl_check_cmd then return denied end
for number, command in ipairs(ARGV) do
  if not redis.acl_check_cmd(unpack(cjson.decode(command))) then denied[#denied + 1] = number end
end
return denied
