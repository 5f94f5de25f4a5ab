package main

import (
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/pprof"
	"strconv"

	"github.com/gin-gonic/gin"

	"tideline/internal/cli"
	"tideline/internal/gather"
)

// roleVariable makes this program one of the servers, so that each has a process of its own.
const roleVariable = "BENCH_ROLE"

const (
	bareRole     = "bare"     // Gin alone; the arguments are an address and a file
	profiledRole = "profiled" // Tideline under the profiler; the arguments are a folder and its own
)

func inRole(role string, args ...string) *exec.Cmd {
	cmd := exec.Command(must(os.Executable()), args...)
	cmd.Env = []string{roleVariable + "=" + role}
	return cmd
}

func playRole(role string) (status int) {
	err := catch(func() {
		if role == bareRole {
			serveBytes(os.Args[1], must(os.ReadFile(os.Args[2])))
		}
		defer startProfile(os.Args[1], "server")()
		os.Args = os.Args[1:]
		status = cli.Main()
	})
	if err != nil {
		log.Print(err)
		return 1
	}
	return status
}

func serveBytes(address string, body []byte) {
	gin.SetMode(gin.ReleaseMode)
	engine, length := gin.New(), strconv.Itoa(len(body))
	send := func(c *gin.Context) {
		c.Header("Content-Length", length) // or a page would be sent in chunks, which is slower
		c.Header("Content-Type", "application/json")
		gather.Write(c.Writer, c.Request, body)
	}
	engine.GET("/v1/apis/:name/rows", send)
	engine.GET("/v1/apis/:name/rows/:key", send)
	// It has Tideline's listener, which sends a page in one system call.
	check(gather.Serve(&http.Server{Handler: engine}, must(net.Listen("tcp", address))))
}

// startBare gives the address of a Gin that answers every request for rows with body.
func (b *bench) startBare(body []byte) string {
	address, file := loopback+":"+freePort(), filepath.Join(b.folder(), "body")
	check(os.WriteFile(file, body, 0o600))
	b.await(b.start(inRole(bareRole, address, file)), answers("http://"+address+rowsPath))
	return address
}

// startProfile profiles this process into a new file in dir, unless that is empty.
func startProfile(dir, name string) (stop func()) {
	if dir == "" {
		return func() {}
	}
	check(os.MkdirAll(dir, 0o755))
	file := must(os.CreateTemp(dir, name+"-*.pprof"))
	check(pprof.StartCPUProfile(file))
	return func() {
		pprof.StopCPUProfile()
		check(file.Close())
	}
}
