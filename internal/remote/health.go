package remote

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

const (
	healthTimeout = 3 * time.Second
	maxHealthBody = 16 << 10
)

// Health returns what the admin listener at addr answers to a health check that passes.
func Health(addr, path string) (string, error) {
	// Its own transport ignores HTTP_PROXY, which containers often have.
	client := http.Client{Timeout: healthTimeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + addr + path)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxHealthBody))
	text := strings.TrimSpace(string(body))
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s%s answers %s: %s", addr, path, response.Status, text)
	}
	return text, err
}
