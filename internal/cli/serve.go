package cli

import (
	"context"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/server"
)

// heapFloor is reserved and never touched, so the system never supplies it. The
// collector runs each time the heap has doubled, which for a gateway's few live
// megabytes would be dozens of times a second.
const heapFloor = 16 << 20

// A settingFlag stands for a key of the policy file.
type settingFlag struct{ name, key, usage string }

func settingFlags() []settingFlag {
	return []settingFlag{
		{"upstream", "upstream", "`URL` of the API that admitted requests go to"},
		{"listen", "listen", "`ADDR` to listen on (default 127.0.0.1:8080)"},
		{"store", "store.url", "Redis `URL`, to share limits between instances (default: memory)"},
		{"admin", "admin.listen", "`ADDR` for metrics, health checks and the dashboard; its token is $SLUICE_ADMIN_TOKEN"},
		{"trusted-proxy", "trusted_proxies", "address or `RANGE` of a proxy whose X-Forwarded-For is believed; repeat for more"},
		{"tls-cert", "tls.cert", "PEM `FILE` of the certificate, to serve HTTPS"},
		{"tls-key", "tls.key", "PEM `FILE` of its private key"},
	}
}

func newServe() *cobra.Command {
	var (
		file, logFormat string
		flags           config.Flags
	)
	cmd := &cobra.Command{
		Use:   "serve (--upstream URL --limit RATE... | --config FILE)",
		Short: "Limit the traffic to an API",
		Long: "Serve runs the gateway, from flags or from a policy file.\n" +
			"It reloads the file when that changes and on SIGHUP. On SIGTERM it finishes the requests in flight.",
		Example: "  sluice serve --upstream http://127.0.0.1:3000 --limit 10/s --limit 100/m\n" +
			"  sluice serve --config policy.yaml",
		Args:                  cobra.NoArgs,
		DisableFlagsInUseLine: true,
	}
	policyFlags := pflag.NewFlagSet("", pflag.ContinueOnError)
	policyFlags.StringArrayVar(&flags.Limits, "limit", nil, "`RATE` such as 10/s or 1000/d; repeat to stack limits")
	policyFlags.StringVar(&flags.Algorithm, "algorithm", "", "`NAME`: token-bucket (the default), gcra, fixed-window, sliding-log, sliding-counter or leaky-bucket")
	policyFlags.StringArrayVar(&flags.Key, "key", nil, "`PART` to count by: ip (the default), header:NAME or another key part; repeat to combine")
	for _, f := range settingFlags() {
		policyFlags.Func(f.name, f.usage, func(value string) error {
			flags.Settings = append(flags.Settings, config.Setting{Flag: "--" + f.name, Key: f.key, Value: value})
			return nil
		})
	}
	policyFlags.SortFlags, cmd.Flags().SortFlags = false, false
	cmd.Flags().StringVar(&file, "config", "", "policy `FILE`, in place of the flags that make a policy")
	cmd.Flags().AddFlagSet(policyFlags)
	cmd.Flags().StringVar(&logFormat, "log-format", "text", "`FORMAT` of the log: text or json")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		log, err := newLog(cmd.ErrOrStderr(), logFormat, slog.LevelInfo)
		if err != nil {
			return err
		}
		p, err := servePolicy(file, flags, policyFlags)
		if err != nil {
			return usageError{err}
		}
		ctx, stop := untilStopped(cmd.Context())
		defer stop()
		reload := make(chan os.Signal, 1)
		signal.Notify(reload, syscall.SIGHUP)
		defer signal.Stop(reload)

		s, err := server.Listen(ctx, p, server.Options{Log: log, Reload: reload})
		if err != nil {
			return err
		}
		defer runtime.KeepAlive(make([]byte, heapFloor))
		return s.Run(ctx)
	}
	return cmd
}

func servePolicy(file string, flags config.Flags, policyFlags *pflag.FlagSet) (*config.Policy, error) {
	options := config.Options{Serve: true}
	var given []string
	policyFlags.VisitAll(func(f *pflag.Flag) {
		if f.Changed {
			given = append(given, "--"+f.Name)
		}
	})
	switch {
	case file != "" && len(given) > 0:
		return nil, usageErrorf("--config cannot be combined with %s; put the whole policy in %s", strings.Join(given, ", "), file)
	case file != "":
		return config.Load(file, options)
	case !policyFlags.Changed("upstream"):
		return nil, usageErrorf("there is nothing to serve; write --upstream http://127.0.0.1:3000 --limit 10/s, or --config FILE")
	case !policyFlags.Changed("limit"):
		return nil, usageErrorf("there is no limit; add one such as --limit 10/s")
	}
	if policyFlags.Changed("admin") {
		// From the environment, since anyone on the machine can read a command line.
		flags.Settings = append(flags.Settings, config.Setting{Flag: "SLUICE_ADMIN_TOKEN", Key: "admin.token", Value: os.Getenv("SLUICE_ADMIN_TOKEN")})
	}
	return flags.Policy(options)
}

func newLog(w io.Writer, format string, level slog.Level) (*slog.Logger, error) {
	options := &slog.HandlerOptions{Level: level}
	switch format {
	case "text":
		return slog.New(server.Throttle(slog.NewTextHandler(w, options))), nil
	case "json":
		return slog.New(server.Throttle(slog.NewJSONHandler(w, options))), nil
	}
	return nil, usageErrorf("--log-format %q is not known; write text or json", format)
}

// untilStopped returns a context that ends at SIGINT or SIGTERM. A second
// signal ends the process without waiting for the drain.
func untilStopped(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(parent, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
