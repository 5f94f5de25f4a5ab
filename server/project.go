package server

import (
	"context"
	"net/http"

	"github.com/gin-gonic/gin"

	"tideline/internal/api"
	"tideline/internal/auth"
)

// maxProjectBody bounds a whole project. Each definition in it is still held to maxBody.
const maxProjectBody = 16 * maxBody

func (s *server) planProject(c *gin.Context, caller auth.Caller) error {
	return deploy(c, caller, "if_match", s.service.Plan)
}

func (s *server) applyProject(c *gin.Context, caller auth.Caller) error {
	return deploy(c, caller, "check", s.service.Apply)
}

// deploy answers a plan or an apply. They take the same body, but for one field each.
func deploy(c *gin.Context, caller auth.Caller, unused string, do func(context.Context, auth.Caller, api.ProjectRequest) (api.Plan, error)) error {
	if err := auth.AuthorizeRole(caller, auth.Author); err != nil { // before a large body is read
		return err
	}
	var request api.ProjectRequest
	if err := decodeBodyUpTo(c, &request, maxProjectBody); err != nil {
		return err
	}
	if given := map[string]bool{"check": request.Check, "if_match": request.IfMatch != ""}; given[unused] {
		return badRequest("%s has no effect on this route", unused).WithField(unused).
			WithHint("check is for /v1/plan, and if_match for /v1/apply.")
	}
	plan, err := do(c.Request.Context(), caller, request)
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, plan)
}

// getAPI gives an ETag for If-Match. It names the definition alone, so it cannot answer If-None-Match.
func (s *server) getAPI(c *gin.Context, caller auth.Caller) error {
	shown, err := s.service.Get(caller, c.Param("name"))
	if err != nil {
		return err
	}
	c.Header("ETag", shown.ETag)
	return reply(c, http.StatusOK, shown)
}
