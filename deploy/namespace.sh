# Creates the namespace unless it exists, and ends once the server will take calls for it.
set -eu

namespace=${TEMPORAL_NAMESPACE:-default}

# The server's port opens before it serves, and a new namespace takes seconds to reach its cache.
for _ in $(seq 60); do
    temporal operator namespace describe --namespace "$namespace" >/dev/null 2>&1 ||
        temporal operator namespace create --namespace "$namespace" --retention 720h || true
    if temporal workflow count --namespace "$namespace" >/dev/null 2>&1; then
        exit 0
    fi
    sleep 1
done

echo "The namespace $namespace did not become ready. See: docker compose logs temporal" >&2
exit 1
