package proxy

import "time"

const (
	// firstWords is how long the clients that were accepted last get to send a command, when a successor shares the ports.
	firstWords = 500 * time.Millisecond
	// lastWords is how long clients get to take their errors once the drain's time is up.
	lastWords = time.Second
)

// Shutdown stops accepting after limits.drain_delay, answers the commands already received, and
// returns when nothing of s is left running. Commands that outlast limits.drain are cut off.
func (s *Server) Shutdown() {
	s.shutdown.Do(func() {
		s.leave()
		s.drainClients()
		s.expire()
		if s.admin != nil {
			_ = s.admin.Close()
		}
		s.tasks.Wait()
		s.services.Upstream.Close()
		if s.store != nil {
			s.store.Close()
		}
		s.services.Log.Info("atomgate has stopped")
	})
}

// leave gives up the ports, and serves as before until then.
func (s *Server) leave() {
	cfg := s.snapshot.Load().Config
	s.leaving.Store(true)
	if cfg.ReusePort && s.admin != nil { // The successor is to answer the probes.
		s.adminPort.Leave()
		s.admin.SetKeepAlivesEnabled(false)
	}
	if delay := time.Duration(cfg.Limits.DrainDelay); delay > 0 {
		s.services.Log.Info("atomgate is no longer ready, and serves until limits.drain_delay has passed", "drain_delay", delay)
		time.Sleep(delay)
	}
	s.ports.leave()
	if cfg.ReusePort {
		time.Sleep(firstWords)
	}
}

func (s *Server) drainClients() {
	s.drain()
	gone := s.clients.stop()
	limit := time.Duration(s.snapshot.Load().Config.Limits.Drain)
	s.services.Log.Info("atomgate is shutting down", "drain", limit)
	select {
	case <-gone:
	case <-time.After(limit):
		s.services.Log.Warn("limits.drain has passed; cutting off the remaining clients", "clients", s.clients.count())
		s.expire()
		s.services.Upstream.Interrupt()
		cut := time.AfterFunc(lastWords, s.clients.cut)
		<-gone
		cut.Stop()
	}
}
