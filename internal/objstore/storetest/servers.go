package storetest

import (
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/stretchr/testify/require"
)

// The bucket and the made-up credentials of every test server.
const (
	Bucket    = "audit"
	AccessKey = "test-access-key"
	SecretKey = "test-secret-key"
)

// Location is the store on a test server.
const Location = "s3://" + Bucket + "/ledger"

// UseEndpoint points the AWS settings of this process and its children at a test server, and at nothing else.
func UseEndpoint(t testing.TB, url string) {
	t.Helper()
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL": url, "AWS_ENDPOINT_URL_S3": url, "AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_ACCESS_KEY_ID": AccessKey, "AWS_SECRET_ACCESS_KEY": SecretKey, "AWS_SESSION_TOKEN": "", "AWS_PROFILE": "",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		t.Setenv(name, value)
	}
}

// FakeS3Handler returns an in-memory S3 server that has [Bucket].
func FakeS3Handler(t testing.TB) http.Handler {
	t.Helper()
	backend := s3mem.New()
	require.NoError(t, backend.CreateBucket(Bucket))
	return gofakes3.New(backend).Server()
}

// Serve runs an S3 server on loopback for the length of the test, and returns [Location].
func Serve(t testing.TB, handler http.Handler) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	UseEndpoint(t, server.URL)
	return Location
}

// FakeS3 serves [FakeS3Handler].
func FakeS3(t testing.TB) string {
	t.Helper()
	return Serve(t, FakeS3Handler(t))
}

// FreeAddress returns a loopback address that nothing listens on.
func FreeAddress(t testing.TB) string {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// MinIO runs the minio on PATH on loopback for the length of the test, and returns [Location].
func MinIO(t testing.TB) string {
	t.Helper()
	data, address := t.TempDir(), FreeAddress(t)
	require.NoError(t, os.Mkdir(filepath.Join(data, Bucket), 0o750))
	server := exec.CommandContext(t.Context(), "minio", "server", "--quiet", "--address", address, "--console-address", FreeAddress(t), data) //nolint:gosec // test paths
	server.Env = append(os.Environ(), "MINIO_ROOT_USER="+AccessKey, "MINIO_ROOT_PASSWORD="+SecretKey,
		"MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CI_CD=on", "HOME="+t.TempDir())
	require.NoError(t, server.Start(), "the integration suite needs minio on PATH")
	t.Cleanup(func() { _ = server.Wait() })
	require.Eventually(t, func() bool {
		response, err := http.Get("http://" + address + "/minio/health/cluster") //nolint:noctx // Eventually bounds the wait
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	}, time.Minute, 50*time.Millisecond, "minio did not start")
	UseEndpoint(t, "http://"+address)
	return Location
}
