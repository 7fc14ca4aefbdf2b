module github.com/sluice/sluice/bench

go 1.26.0

require github.com/sluice/sluice v0.0.0

replace github.com/sluice/sluice => ../
