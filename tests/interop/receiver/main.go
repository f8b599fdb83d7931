// Command receiver runs the OpenTelemetry Collector's own OTLP receiver on the address that is its
// argument. It prints each sample that it is given as a line of JSON, with every index resolved.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"

	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"go.opentelemetry.io/collector/receiver/receivertest"
	"go.opentelemetry.io/collector/receiver/xreceiver"
)

type object = map[string]any

type dictionary struct{ pprofile.ProfilesDictionary }

func (d dictionary) text(index int32) string { return d.StringTable().At(int(index)) }

func (d dictionary) attributes(indices pcommon.Int32Slice) object {
	found := object{}
	for _, index := range indices.All() {
		attribute := d.AttributeTable().At(int(index))
		found[d.text(attribute.KeyStrindex())] = attribute.Value().AsRaw()
	}
	return found
}

func (d dictionary) frames(stack int32) []object {
	var frames []object
	for _, index := range d.StackTable().At(int(stack)).LocationIndices().All() {
		location := d.LocationTable().At(int(index))
		mapping := d.MappingTable().At(int(location.MappingIndex()))
		lines := []any{}
		for _, line := range location.Lines().All() {
			function := d.FunctionTable().At(int(line.FunctionIndex()))
			name, file := d.text(function.NameStrindex()), d.text(function.FilenameStrindex())
			lines = append(lines, []any{name, file, line.Line()})
		}
		frames = append(frames, object{
			"module":     d.text(mapping.FilenameStrindex()),
			"ids":        d.attributes(mapping.AttributeIndices()),
			"attributes": d.attributes(location.AttributeIndices()),
			"lines":      lines,
		})
	}
	return frames
}

func consume(_ context.Context, profiles pprofile.Profiles) error {
	d, out := dictionary{profiles.Dictionary()}, json.NewEncoder(os.Stdout)
	for _, resource := range profiles.ResourceProfiles().All() {
		for _, scope := range resource.ScopeProfiles().All() {
			for _, profile := range scope.Profiles().All() {
				kind := profile.SampleType()
				for _, sample := range profile.Samples().All() {
					must(out.Encode(object{
						"resource":   resource.Resource().Attributes().AsRaw(),
						"type":       []string{d.text(kind.TypeStrindex()), d.text(kind.UnitStrindex())},
						"period":     profile.Period(),
						"time":       uint64(profile.Time()),
						"values":     sample.Values().AsRaw(),
						"attributes": d.attributes(sample.AttributeIndices()),
						"trace":      d.LinkTable().At(int(sample.LinkIndex())).TraceID().String(),
						"frames":     d.frames(sample.StackIndex()),
					}))
				}
			}
		}
	}
	return nil
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	ctx := context.Background()
	factory := otlpreceiver.NewFactory().(xreceiver.Factory)
	config := factory.CreateDefaultConfig()
	settings := object{"protocols": object{"http": object{"endpoint": os.Args[1]}}}
	must(confmap.NewFromStringMap(settings).Unmarshal(config))
	consumer, err := xconsumer.NewProfiles(consume)
	must(err)
	receiver, err := factory.CreateProfiles(ctx, receivertest.NewNopSettings(factory.Type()), config, consumer)
	must(err)
	must(receiver.Start(ctx, componenttest.NewNopHost()))
	fmt.Fprintln(os.Stderr, "listening")
	_, err = io.Copy(io.Discard, os.Stdin)
	must(err)
	must(receiver.Shutdown(ctx))
}
