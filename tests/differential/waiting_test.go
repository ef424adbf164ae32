package differential

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// These roles wait, and no stall may cost them what they wait for.

var errLostJob = errors.New("a job was lost")

// doInStall begins the round, and gives a command to Redis directly while it is frozen.
// The connection is made before, so that Redis runs the command first as it
// wakes, before it learns of links that were given up meanwhile.
func (c *client) doInStall(args ...string) error {
	c.begin()
	<-c.round.stalled
	_, err := ask(c.direct, args...)
	return err
}

// checkJob explains why a worker got no job, by whether one is missing from the queue.
func (c *client) checkJob(queue string, unclaimed int, cause error) error {
	length, err := ask(c.direct, "LLEN", queue)
	if err != nil {
		return err
	}
	if length.Text != strconv.Itoa(unclaimed) {
		return fmt.Errorf("%w: %d were not delivered, and %s are in the queue; %s", errLostJob, unclaimed, length, cause.Error())
	}
	return cause
}

func blockedWorkers(c *client) error {
	queue := c.name() + ":jobs"
	workers := make([]*conn, 2+c.random.IntN(7))
	jobs := make([]string, len(workers))
	for i := range workers {
		conn, err := c.dial()
		if err != nil {
			return err
		}
		defer conn.close()
		if err := conn.send([]string{"BLPOP", queue, pick(c.random, "0", "600")}); err != nil {
			return err
		}
		workers[i] = conn
		// Small, so that Redis takes the push of them all in one read.
		jobs[i] = value(c.random, small)
		// One at a time, since Redis serves them in the order in which they blocked.
		err = await("a worker to block", func() bool {
			info, err := ask(c.direct, "INFO", "clients")
			return err == nil && strings.Contains(info.Text, fmt.Sprintf("\nblocked_clients:%d\r", i+1))
		})
		if err != nil {
			return fmt.Errorf("%w: %w", errInterrupted, err)
		}
	}
	if err := c.doInStall(slices.Concat([]string{"RPUSH", queue}, jobs)...); err != nil {
		return err
	}

	var errs []error
	for i, conn := range workers {
		if err := conn.expect(array(bulk(queue), bulk(jobs[i]))); err != nil {
			errs = append(errs, err)
		}
	}
	if len(errs) > 0 {
		return c.checkJob(queue, len(errs), inexcusable("a blocked worker", errs[0]))
	}
	return nil
}

// lateWorker asks as the stall begins. It may be turned away, if its job stays in the queue.
func lateWorker(c *client) error {
	queue := c.name() + ":jobs"
	job := value(c.random, pick(c.random, small, medium, large))
	if _, err := ask(c.direct, "RPUSH", queue, job); err != nil {
		return err
	}
	c.begin()
	<-c.round.stalled
	if err := c.exchange(step{[]string{"BRPOP", queue, "0"}, array(bulk(queue), bulk(job))}); err != nil {
		return c.checkJob(queue, 1, err)
	}
	return nil
}

func subscribe(c *client) error {
	channel := c.name() + ":news"
	conn, err := c.dial()
	if err != nil {
		return err
	}
	defer conn.close()
	push := func(elements ...reply) reply {
		if c.speaksRESP3() {
			return aggregate(">", elements)
		}
		return array(elements...)
	}
	if err := conn.send([]string{"SUBSCRIBE", channel}); err != nil {
		return err
	}
	if err := conn.expect(push(bulk("subscribe"), bulk(channel), integer(1))); err != nil {
		return err
	}
	size := pick(c.random, small, medium, large)
	messages := make([]string, min(500, safeOutput/size))
	for i := range messages {
		messages[i] = value(c.random, size)
	}

	const publishEach = "for i = 2, #ARGV do redis.call('PUBLISH', ARGV[1], ARGV[i]) end"
	if err := c.doInStall(slices.Concat([]string{"EVAL", publishEach, "0", channel}, messages)...); err != nil {
		return err
	}
	time.Sleep(pick(c.random, 0, 50*time.Millisecond))
	for i, message := range messages {
		if err := conn.expect(push(bulk("message"), bulk(channel), bulk(message))); err != nil {
			return inexcusable(fmt.Sprintf("message %d of %d", i+1, len(messages)), err)
		}
	}
	return nil
}

func awaitLock(c *client) error {
	key := "{" + c.name() + "}:lock"
	if _, err := ask(c.direct, "SET", key, "holder", "EX", "600"); err != nil {
		return err
	}
	conn, err := c.dial()
	if err != nil {
		return err
	}
	defer conn.close()
	// Without the sidecar an application polls, and its next try wins.
	won := func() error { return c.exchange(step{[]string{"SET", key, "waiter", "NX"}, ok}) }
	if c.sidecar {
		if err := c.joinWaiters(conn); err != nil {
			return err
		}
		won = func() error { return readFence(conn) }
	}

	if err := c.doInStall("DEL", key); err != nil {
		return err
	}
	if err := won(); err != nil {
		return inexcusable("the waiter", err)
	}
	holder, err := ask(c.direct, "GET", key)
	if err == nil && holder.Text != "waiter" {
		return fmt.Errorf("the lock was granted, but %q holds it", holder.Text)
	}
	return err
}

// joinWaiters returns once the first try has been refused, which is when a sidecar subscribes for the release.
func (c *client) joinWaiters(conn *conn) error {
	if err := conn.send([]string{"LOCK.ACQUIRE", c.name(), "waiter", "10m", "WAIT", "10m"}); err != nil {
		return err
	}
	err := await("the waiter to be refused", func() bool {
		channels, err := ask(c.direct, "PUBSUB", "CHANNELS")
		return err == nil && strings.Contains(channels.Raw, "{"+c.name()+"}")
	})
	if err != nil {
		return fmt.Errorf("%w: %w", errInterrupted, err)
	}
	return nil
}

func readFence(conn *conn) error {
	if err := conn.bePatient(); err != nil {
		return err
	}
	line, err := conn.readLine()
	if err == nil && !strings.HasPrefix(line, ":") {
		return fmt.Errorf("got %q, want a fence", line)
	}
	return err
}
