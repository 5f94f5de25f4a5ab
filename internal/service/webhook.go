package service

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"tideline/internal/fault"
)

// Webhook is where failures, recoveries and drift are posted.
type Webhook struct {
	URL    string // none if empty; treated as a secret
	Secret string // if set, signs each body
}

const (
	eventFailure  = "failure"
	eventRecovery = "recovery"
	eventDrift    = "drift"
)

// event holds no SQL and no sample rows, since a chat channel has more readers than an API.
type event struct {
	Event    string       `json:"event"`
	Text     string       `json:"text"` // what chat services show
	API      string       `json:"api"`
	Run      string       `json:"run"`
	At       time.Time    `json:"at"`
	Failures int          `json:"consecutive_failures"`
	Code     fault.Code   `json:"code,omitempty"`
	Drift    *driftTotals `json:"drift,omitempty"`
}

type driftTotals struct {
	Missing  int64 `json:"missing"`
	Extra    int64 `json:"extra"`
	Changed  int64 `json:"changed"`
	Repaired bool  `json:"repaired"`
}

func (s *Service) notify(kind string, run *Run, rec *record) {
	if s.config.Webhook.URL == "" {
		return
	}
	e := event{Event: kind, API: run.API, Run: run.ID, At: s.now(), Failures: rec.Failures}
	switch kind {
	case eventFailure:
		e.Code, e.Text = run.Error.Code, fmt.Sprintf("%s: the %s run %s failed with %s.", run.API, run.Kind, run.ID, run.Error.Code)
	case eventRecovery:
		e.Text = run.API + ": refreshes succeed again."
	case eventDrift:
		d := run.Drift
		e.Drift = &driftTotals{Missing: d.Missing, Extra: d.Extra, Changed: d.Changed, Repaired: run.Kind == "repair"}
		e.Text = fmt.Sprintf("%s: the %s run %s found %d missing, %d extra and %d changed rows.", run.API, run.Kind, run.ID, d.Missing, d.Extra, d.Changed)
	}
	select {
	case s.hooks <- e:
	default:
		s.log.Warn("the webhook is too far behind, so an event was dropped", "event", kind, "api", run.API)
	}
}

// webhookLoop posts events in order, so that a slow receiver holds up no run.
func (s *Service) webhookLoop() {
	const attempts = 4
	client := &http.Client{
		Timeout: 10 * time.Second, Transport: http.DefaultTransport.(*http.Transport).Clone(),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	defer client.CloseIdleConnections()
	for {
		select {
		case <-s.ctx.Done():
			return
		case e := <-s.hooks:
			err := s.config.Webhook.post(s.ctx, client, e)
			for retry := 0; err != nil && retry < attempts-1; retry++ {
				select {
				case <-s.ctx.Done():
					return
				case <-time.After(s.config.RetryDelay << retry):
				}
				err = s.config.Webhook.post(s.ctx, client, e)
			}
			if err != nil {
				s.log.Warn("the webhook did not take an event", "event", e.Event, "api", e.API, "error", err)
			}
		}
	}
}

func (w Webhook) post(ctx context.Context, client *http.Client, e event) error {
	body, err := json.Marshal(e)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.URL, bytes.NewReader(body))
	if err != nil {
		return errors.New("its URL is not valid")
	}
	request.Header.Set("Content-Type", "application/json")
	if w.Secret != "" {
		mac := hmac.New(sha256.New, []byte(w.Secret))
		mac.Write(body)
		request.Header.Set("X-Tideline-Signature", "sha256="+hex.EncodeToString(mac.Sum(nil)))
	}
	reply, err := client.Do(request)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return withURL.Err
	} else if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %d", reply.StatusCode)
	}
	return nil
}
