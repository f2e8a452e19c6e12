# Any host but loopback needs a token: set EZAI_TOKEN, or write `token: ${SOME_VARIABLE}`.
host: 127.0.0.1
port: ${PORT:-8080}
max_runs: 8
