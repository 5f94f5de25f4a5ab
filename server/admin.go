package server

import (
	"bufio"
	"errors"
	"net/http"

	"github.com/gin-gonic/gin"

	"tideline"
	"tideline/internal/api"
	"tideline/internal/auth"
	"tideline/internal/gather"
)

type health struct {
	Status string `json:"status"`
}

// getHealth answers for both liveness and readiness, since the server listens
// only while its data folder is open. It asks no source: rows are served without one.
func getHealth(c *gin.Context, _ auth.Caller) error { return reply(c, http.StatusOK, health{"ok"}) }

func getSpec(c *gin.Context, _ auth.Caller) error {
	c.Data(http.StatusOK, "application/yaml", []byte(tideline.OpenAPI))
	return nil
}

func getMe(c *gin.Context, caller auth.Caller) error {
	return reply(c, http.StatusOK, caller.Identity())
}

func (s *server) createToken(c *gin.Context, caller auth.Caller) error {
	var request api.TokenRequest
	if err := decodeBody(c, &request); err != nil {
		return err
	}
	token, err := s.service.CreateToken(caller, request)
	if err != nil {
		return err
	}
	return reply(c, http.StatusCreated, token)
}

func (s *server) getAuditLog(c *gin.Context, caller auth.Caller) error {
	return history(func(caller auth.Caller, _ string, p api.Page) ([]api.AuditEntry, string, error) {
		return s.service.AuditLog(caller, p)
	})(c, caller)
}

func (s *server) getBackup(c *gin.Context, caller auth.Caller) error {
	c.Header("Content-Type", "application/octet-stream")
	c.Header("Content-Disposition", `attachment; filename="tideline.backup"`)
	c.Header("Cache-Control", "no-store")
	ctx := c.Request.Context()
	if c.Request.Method == http.MethodHead {
		if err := s.service.Backup(ctx, caller, headWriter{}); !errors.Is(err, errHeadOnly) {
			return err
		}
		return nil
	}
	return gather.Stream(c.Request, func() (begun bool, err error) {
		// The first bytes wait here, so that an early failure can still have its status.
		buffered := bufio.NewWriterSize(c.Writer, 64<<10)
		if err = s.service.Backup(ctx, caller, buffered); err == nil {
			err = buffered.Flush()
		}
		return c.Writer.Written(), err
	})
}

var errHeadOnly = errors.New("a reply to HEAD has no body")

// A headWriter stops a download at its first byte, by when its status is known.
type headWriter struct{}

func (headWriter) Write([]byte) (int, error) { return 0, errHeadOnly }
