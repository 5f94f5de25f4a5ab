package service

import (
	wire "tideline/internal/api"
	"tideline/internal/auth"
)

// The wire types.
type (
	Caller         = auth.Caller
	API            = wire.API
	Column         = wire.Column
	Lineage        = wire.Lineage
	Revision       = wire.Revision
	Snapshot       = wire.Snapshot
	SourceInfo     = wire.SourceInfo
	Result         = wire.Result
	ResultMeta     = wire.ResultMeta
	Filter         = wire.Filter
	Page           = wire.Page
	Dates          = wire.Dates
	PutOptions     = wire.PutOptions
	CompareOptions = wire.CompareOptions
	Status         = wire.Status
	Trigger        = wire.Trigger
	RunRequest     = wire.RunRequest
	Run            = wire.Run
	Query          = wire.Query
	Timeline       = wire.Timeline
	Reading        = wire.Reading
	Role           = wire.Role
	Token          = wire.Token
	IssuedToken    = wire.IssuedToken
	TokenRequest   = wire.TokenRequest
	AuditEntry     = wire.AuditEntry
)

// Their constants.
const (
	Queued     = wire.Queued
	Running    = wire.Running
	Succeeded  = wire.Succeeded
	Failed     = wire.Failed
	Cancelled  = wire.Cancelled
	ByCaller   = wire.ByCaller
	BySchedule = wire.BySchedule
	ByChain    = wire.ByChain
	ByTuning   = wire.ByTuning
	Reader     = wire.Reader
	Editor     = wire.Editor
	Admin      = wire.Admin
)
