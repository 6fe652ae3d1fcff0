package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/adrg/xdg"
	"github.com/cockroachdb/errors"
	"github.com/pelletier/go-toml/v2"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/compactx/compactx/diag"
)

// settingAnnotation marks a flag that a variable or the config file may set. A
// flag that says what to do this once, or that gives consent, must be typed.
const settingAnnotation = "compactx-setting"

// settings marks flags as settings.
func settings(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flags.Lookup(name).Annotations = map[string][]string{settingAnnotation: nil}
	}
}

func isSetting(flag *pflag.Flag) bool {
	_, ok := flag.Annotations[settingAnnotation]
	return ok
}

// fillFlags gives each setting that was not typed its value from COMPACTX_*, or
// else from the config file.
func (a *app) fillFlags(cmd *cobra.Command) error {
	path, configured, err := a.readConfig(cmd.Root())
	if err != nil {
		return err
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Changed || !isSetting(flag) || err != nil {
			return
		}
		origin := "COMPACTX_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		value := a.getenv(origin)
		if v, ok := configured[flag.Name]; ok && value == "" {
			origin, value = flag.Name+" in "+path, flagText(v)
		}
		if value != "" && cmd.Flags().Set(flag.Name, value) != nil {
			err = diag.New(diag.InvalidOption, "%s is not a valid %s", origin, flag.Value.Type())
		}
	})
	return err
}

// flagText returns a value of the config file as it would be typed. A list has commas.
func flagText(value any) string {
	list, isList := value.([]any)
	if !isList {
		return fmt.Sprint(value)
	}
	texts := make([]string, len(list))
	for i, item := range list {
		texts[i] = fmt.Sprint(item)
	}
	return strings.Join(texts, ",")
}

// readConfig reads the config file, whose keys are the names of settings. It is
// optional unless it was named.
func (a *app) readConfig(root *cobra.Command) (path string, values map[string]any, err error) {
	named := cmp.Or(a.config, a.getenv("COMPACTX_CONFIG"))
	path = cmp.Or(named, filepath.Join(xdg.ConfigHome, "compactx", "config.toml"))
	data, err := os.ReadFile(path)
	if named == "" && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)) {
		return path, nil, nil
	}
	if err != nil {
		return path, nil, diag.Wrap(err, diag.InvalidOption, "the config file %s", path)
	}
	if err := toml.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &values); err != nil {
		var line int
		if syntax := (*toml.DecodeError)(nil); errors.As(err, &syntax) {
			line, _ = syntax.Position()
		}
		return path, nil, diag.Wrap(err, diag.InvalidOption, "%s is not TOML, at line %d", path, line)
	}
	for key := range values {
		if !hasSetting(root, key) {
			return path, nil, diag.New(diag.InvalidOption, "%s has the key %q, which is not a setting", path, key)
		}
	}
	return path, values, nil
}

func hasSetting(cmd *cobra.Command, name string) bool {
	if flag := cmd.Flag(name); flag != nil && isSetting(flag) {
		return true
	}
	return slices.ContainsFunc(cmd.Commands(), func(sub *cobra.Command) bool { return hasSetting(sub, name) })
}
