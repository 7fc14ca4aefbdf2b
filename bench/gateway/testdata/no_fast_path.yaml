listen: "{listen}"
upstream: "http://{upstream}"
fast_path: false
rules: [{name: default, limits: ["{rate}/s"]}]
