port: ${PORT:-8080}
deliveries: true               # POST /callbacks/ID gives a waiting call its result
