# One gateway in front of three backends of your own.
upstream: http://127.0.0.1:3000      # takes whatever no route does

routes:                              # the first that matches is used
  - match: {hosts: [files.example.com]}
    upstream: http://127.0.0.1:3002
  - match: {paths: ["/reports/*"]}
    upstream: http://127.0.0.1:3001

rules:                               # they apply whichever backend answers
  - name: api
    limits: [600/m]
  - name: reports
    match: {paths: ["/reports/*"]}
    limits: [{concurrent: 2}]
