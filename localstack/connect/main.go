// Command connect is a step of up.sh. It writes the addresses and tokens of a
// local deployment to the file env in its folder, and waits to be stopped. With
// -emulate it also runs the functions, which moto only stores.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/auditlake/auditlake/localstack/stack"
)

func main() {
	emulate := flag.Bool("emulate", false, "run the functions under aws-lambda-rie")
	endpoint := flag.String("endpoint", "", "the address of moto or LocalStack")
	folder := flag.String("folder", "", "the work folder of up.sh")
	flag.Parse()
	if err := connect(*endpoint, *folder, *emulate); err != nil {
		log.Fatal(err)
	}
}

func connect(endpoint, folder string, emulate bool) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	deployed, err := stack.Load(endpoint, folder)
	if err != nil {
		return err
	}
	module := deployed.Module()
	urls := map[string]string{"query": module.QueryURL, "ingest": module.IngestURL, "maintain": stack.InvokeURL(endpoint, module.FunctionNames["maintain"])}
	if emulate {
		for name := range urls {
			instance, err := deployed.Emulate(ctx, name)
			if err != nil {
				return err
			}
			defer instance.Stop()
			if urls[name] = instance.URL; name == "maintain" {
				urls[name] = instance.InvokeURL
			}
		}
	}

	variables := append(stack.AWSVariables(endpoint),
		"STORE="+module.Store, "QUERY_URL="+urls["query"], "INGEST_URL="+urls["ingest"], "MAINTAIN_URL="+urls["maintain"])
	for _, name := range []string{"read_token", "write_token"} {
		token, err := deployed.Secret(ctx, name)
		if err != nil {
			return err
		}
		variables = append(variables, "AUDITLAKE_"+strings.ToUpper(name)+"="+token)
	}
	script := fmt.Appendf(nil, "export PATH='%s':$PATH\n", filepath.Join(folder, "bin"))
	for _, variable := range variables {
		script = fmt.Appendf(script, "export '%s'\n", variable)
	}
	// up.sh waits for the file, so it must appear whole.
	file := filepath.Join(folder, "env")
	if err := os.WriteFile(file+".new", script, 0o600); err != nil {
		return err
	}
	if err := os.Rename(file+".new", file); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}
