package server

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/gin-gonic/gin"

	"tideline/internal/api"
	"tideline/internal/auth"
	"tideline/internal/read"
	"tideline/queries"
)

func (s *server) listEndpoints(c *gin.Context, caller auth.Caller) error {
	endpoints, err := s.service.Endpoints(caller, api.Filter{Owner: c.Query("owner"), Text: c.Query("q")})
	if err != nil {
		return err
	}
	return replyList(c, endpoints)
}

func (s *server) getEndpoint(c *gin.Context, caller auth.Caller) error {
	e, err := s.service.Endpoint(caller, c.Param("name"))
	if err != nil {
		return err
	}
	c.Header("ETag", e.ETag)
	return reply(c, http.StatusOK, e)
}

func (s *server) putEndpoint(c *gin.Context, caller auth.Caller) error {
	body, err := readBody(c)
	if err := cmp.Or(auth.Authorize(caller, auth.Author, nil), err); err != nil {
		return err
	}
	def, err := queries.ParseEndpoint(body, c.Param("name"))
	if err != nil {
		return err
	}
	e, created, err := s.service.PutEndpoint(c.Request.Context(), caller, def, c.GetHeader("If-Match"))
	if err != nil {
		return err
	}
	c.Header("ETag", e.ETag)
	if created {
		c.Header("Location", "/v1/endpoints/"+e.Name)
		return reply(c, http.StatusCreated, e)
	}
	return reply(c, http.StatusOK, e)
}

func (s *server) callEndpoint(c *gin.Context, caller auth.Caller) error {
	call, err := s.service.CallEndpoint(caller, c.Param("name"), c.Request.URL.RawQuery)
	if err != nil {
		return err
	}
	defer call.Close()
	r := &rowsReply{c: c, format: call.Format, meta: call.Meta, caching: cacheControl(call.Public, call.NextRunAt, time.Now())}
	if call.Key == "" {
		r.etag, r.caching = weakTag(rand.Uint64()), privateCaching // no two replies are known to be alike
	} else {
		r.etag = rowsTag(xxhash.Sum64String(fmt.Sprint(call.Key, call.Revision, call.Public, call.Meta.Sensitivity)), call.Meta)
	}
	return call.Explain(s.sendResult(r, call.Key, func(ctx context.Context) (*read.Result, error) { return call.Run(ctx, caller.Name) }))
}
