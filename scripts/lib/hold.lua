-- What locks, semaphores and once-records share.
--
-- A fence outlives its hold by a minute, so that fences rise even if the clock steps back.
-- A claim names the one attempt that took a hold and may give it up; a re-acquire makes it "-".
local FENCE_GRACE_MS = 60000

-- A user without channels must still be able to release; waiters also poll.
local function wake_waiters(channel)
  redis.pcall('PUBLISH', channel, '')
end
