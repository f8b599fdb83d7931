module github.com/stackring/stackring/bindings/go

go 1.23
