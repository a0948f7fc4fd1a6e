package stack

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/cenkalti/backoff/v7"
	"github.com/go-json-experiment/json"
)

// Function is an aws_lambda_function.
type Function struct {
	Name        string `json:"function_name"`
	Zip         string `json:"filename"`
	Memory      int    `json:"memory_size"`
	Timeout     int    `json:"timeout"`
	Environment [1]struct {
		Variables map[string]string `json:"variables"`
	} `json:"environment"`
}

// Instance is one running copy of a function.
type Instance struct {
	// URL stands in for the Function URL, and InvokeURL takes an event as Lambda's Invoke call does.
	URL, InvokeURL string
	// Log is the file that the function's output goes to.
	Log string

	process *exec.Cmd
	front   *httptest.Server
	// An instance handles one invocation at a time.
	busy sync.Mutex
}

// Emulate runs a function's deployed zip with its deployed environment. Later variables override those.
func (s *Stack) Emulate(ctx context.Context, name string, variables ...string) (*Instance, error) {
	functions, err := Resources[Function](&s.Values, "aws_lambda_function")
	if err != nil {
		return nil, err
	}
	function := functions[name]
	folder, err := os.MkdirTemp(s.Folder, name)
	if err != nil {
		return nil, err
	}
	function.Zip = filepath.Join(s.Folder, "localstack", function.Zip)
	return function.Emulate(ctx, folder, AWSVariables(s.Endpoint), variables...)
}

// Emulate runs the function in an empty folder. Its own variables override those of the platform, and later ones override both.
func (function Function) Emulate(ctx context.Context, folder string, platform []string, variables ...string) (*Instance, error) {
	if err := unzip(function.Zip, filepath.Join(folder, "task")); err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(folder, "log")) //nolint:gosec // a folder made above
	if err != nil {
		return nil, err
	}
	defer log.Close()

	address, runtimeAddress := freeAddresses()
	process := exec.Command("aws-lambda-rie", "--log-level", "warn", //nolint:gosec // paths made above
		"--runtime-interface-emulator-address", address, "--runtime-api-address", runtimeAddress, filepath.Join(folder, "task", "bootstrap"))
	process.Stdout, process.Stderr = log, log
	// Nothing is inherited: like Lambda, this gives no HOME.
	process.Env = append(slices.Clone(platform), "TMPDIR="+folder, "AWS_LAMBDA_FUNCTION_NAME="+function.Name,
		fmt.Sprint("AWS_LAMBDA_FUNCTION_MEMORY_SIZE=", function.Memory), fmt.Sprint("AWS_LAMBDA_FUNCTION_TIMEOUT=", function.Timeout))
	for name, value := range function.Environment[0].Variables {
		process.Env = append(process.Env, name+"="+value)
	}
	process.Env = append(process.Env, variables...)
	if err := process.Start(); err != nil {
		return nil, fmt.Errorf("start the Lambda emulator: %w", err)
	}

	instance := &Instance{InvokeURL: InvokeURL("http://"+address, "function"), Log: log.Name(), process: process}
	instance.front = httptest.NewServer(http.HandlerFunc(instance.serveFunctionURL))
	instance.URL = instance.front.URL + "/"
	connection, err := backoff.Retry(ctx, func() (net.Conn, error) { return net.Dial("tcp", address) },
		backoff.WithBackOff(backoff.NewConstantBackOff(20*time.Millisecond)), backoff.WithMaxElapsedTime(time.Minute))
	if err != nil {
		instance.Stop()
		return nil, fmt.Errorf("wait for the Lambda emulator: %w", err)
	}
	return instance, connection.Close()
}

// InvokeURL is where an endpoint takes the events of a function.
func InvokeURL(endpoint, function string) string {
	return endpoint + "/2015-03-31/functions/" + function + "/invocations"
}

// Stop ends the instance.
func (i *Instance) Stop() {
	i.front.Close()
	_ = i.process.Process.Signal(syscall.SIGTERM)
	_ = i.process.Wait()
}

// Invoke sends an event and returns the function's answer, or the error that it reported.
func (i *Instance) Invoke(event []byte) ([]byte, error) {
	i.busy.Lock()
	defer i.busy.Unlock()
	response, err := http.Post(i.InvokeURL, "application/json", bytes.NewReader(event))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && (response.StatusCode != http.StatusOK || !bytes.HasPrefix(answer, []byte("{")) || bytes.HasPrefix(answer, []byte(`{"error`))) {
		return nil, fmt.Errorf("the function failed: %s", answer)
	}
	return answer, err
}

// serveFunctionURL does what a Function URL does: request to event, and answer to response.
func (i *Instance) serveFunctionURL(w http.ResponseWriter, r *http.Request) {
	response, body, err := i.exchange(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	for name, value := range response.Headers {
		w.Header().Set(name, value)
	}
	w.WriteHeader(response.StatusCode)
	_, _ = w.Write(body) //nolint:gosec // the function's own response, with its own headers
}

func (i *Instance) exchange(r *http.Request) (response events.LambdaFunctionURLResponse, body []byte, err error) {
	body, readErr := io.ReadAll(r.Body)
	event := events.LambdaFunctionURLRequest{
		Version: "2.0", RawPath: r.URL.EscapedPath(), RawQueryString: r.URL.RawQuery, Headers: map[string]string{"host": r.Host},
		Body: base64.StdEncoding.EncodeToString(body), IsBase64Encoded: true,
	}
	event.RequestContext.DomainName, event.RequestContext.HTTP.Method = r.Host, r.Method
	for name, values := range r.Header {
		event.Headers[strings.ToLower(name)] = strings.Join(values, ",")
	}
	payload, err := json.Marshal(event)
	if err = errors.Join(readErr, err); err != nil {
		return response, nil, err
	}
	if payload, err = i.Invoke(payload); err != nil {
		return response, nil, err
	}
	if err = json.Unmarshal(payload, &response); err != nil || !response.IsBase64Encoded {
		return response, []byte(response.Body), err
	}
	body, err = base64.StdEncoding.DecodeString(response.Body)
	return response, body, err
}

func unzip(file, folder string) error {
	archive, err := zip.OpenReader(file)
	if err != nil {
		return err
	}
	defer archive.Close()
	return os.CopyFS(folder, archive)
}

// freeAddresses returns two different loopback addresses that nothing listens on.
func freeAddresses() (string, string) {
	a, b := httptest.NewUnstartedServer(nil).Listener, httptest.NewUnstartedServer(nil).Listener
	defer a.Close()
	defer b.Close()
	return a.Addr().String(), b.Addr().String()
}
