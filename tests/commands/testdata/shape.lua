-- Counts its runs in KEYS[1], and returns the shape of reply that ARGV[1] names.
redis.call('INCR', KEYS[1])
if ARGV[1] == 'wrongtype' then
  return redis.call('LPUSH', KEYS[1], 'x')
elseif ARGV[1] == 'raise' then
  error('out of stock')
end
return ({
  integer = -9007199254740991, fraction = 2.7, text = 't2:s1:a\r\n\0', empty = '', yes = true, no = false, list = {},
  nested = {1, {'2', {false, 3}}, {}, 'true'}, status = redis.status_reply('DONE'), refusal = redis.error_reply('SOLDOUT try later'),
})[ARGV[1]]
