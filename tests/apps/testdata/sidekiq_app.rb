require "sidekiq"
require "sidekiq/api"
require "timeout"

Redis.silence_deprecations = true
Sidekiq.logger = Sidekiq::Logger.new($stderr)

class Count
  include Sidekiq::Worker

  def perform(key)
    Sidekiq.redis { |redis| redis.incr(key) }
  end
end

def job(key)
  Count.perform_async(key)
  Timeout.timeout(15) { sleep 0.02 until Sidekiq.redis { |redis| redis.get(key) } }
  # These are what its dashboard shows.
  Sidekiq::Stats.new.enqueued
  Sidekiq.redis_info.fetch_values("redis_version", "uptime_in_days", "connected_clients", "used_memory_human", "used_memory_peak_human")
end

unless Sidekiq.server?
  $stdout.sync = true
  $stdin.each_line do |line|
    puts "ok #{job(line.split.last)}"
  rescue => error
    puts "error #{error.inspect}"
  end
end
