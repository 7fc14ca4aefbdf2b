// Package chart holds the script and the style sheet that draw charts, for the
// dashboard and for reports. Both can be served as files or placed inside
// <script> and <style> elements: they fetch nothing.
//
// The script defines one global, sluiceChart; chart.js describes its functions.
// The style sheet also sets the colours, light and dark, that pages share.
package chart

import _ "embed" // for the two files below

// Script is the JavaScript that draws charts as SVG.
//
//go:embed chart.js
var Script string

// Style is the CSS that goes with Script.
//
//go:embed chart.css
var Style string
