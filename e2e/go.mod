module github.com/sluice/sluice/e2e

go 1.26.0

require github.com/rogpeppe/go-internal v1.16.0 // indirect

require github.com/sluice/sluice v0.0.0

replace github.com/sluice/sluice => ../
