# shellcheck shell=bash
# What the scripts here share: a temporary folder, the CLI, and an Ollama server of their own with the model.

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/reseal/ollama
mkdir -p "$cache"
work=$(mktemp -d)
server=
trap 'stop_server; rm -rf "$work"' EXIT

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

reseal() {
    if [ -n "${RESEAL_BIN:-}" ]; then
        "$RESEAL_BIN" --store "$work/store" "$@"
    else
        cargo run --quiet --manifest-path "$here/../../host/Cargo.toml" --bin reseal -- --store "$work/store" "$@"
    fi
}

# Ollama keeps its models and its key under HOME, and this leaves the user's own alone.
ollama=(env HOME="$cache" OLLAMA_MODELS="$cache/models" OLLAMA_NO_CLOUD=1 nice -n 19 "$cache/env/bin/ollama")

# Prints a Python expression of `it`, the JSON on stdin.
pick() {
    python3 -c "import json, sys; it = json.load(sys.stdin); print($1)"
}

start_server() {
    [ -x "$cache/env/bin/ollama" ] ||
        micromamba create -q -y -p "$cache/env" --override-channels -c conda-forge 'ollama=0.24.0=cpu*'
    touch "$work/server.log"
    OLLAMA_HOST=127.0.0.1:0 "${ollama[@]}" serve >>"$work/server.log" 2>&1 &
    server=$!
    for _ in $(seq 300); do
        OLLAMA_HOST=$(sed -n 's/.*Listening on \(127\.0\.0\.1:[0-9]*\).*/\1/p' "$work/server.log")
        if [ -n "$OLLAMA_HOST" ]; then
            export OLLAMA_HOST
            return
        fi
        kill -0 "$server" 2>/dev/null || break
        sleep 0.2
    done
    fail "Ollama did not start: $(tail "$work/server.log")"
}

stop_server() {
    if [ -n "$server" ]; then
        kill "$server" 2>/dev/null || true
        wait "$server" || true
        server=
    fi
}

create() {
    "${ollama[@]}" create "$@" >"$work/create.log" 2>&1 || fail "ollama create failed: $(tail -c 1000 "$work/create.log")"
}

make_model() {
    if ! "${ollama[@]}" show smollm2-weights >/dev/null 2>&1; then
        echo "Downloading and quantizing the model, which takes a few minutes, once."
        python3 -m venv "$cache/hub"
        "$cache/hub/bin/pip" install -q --disable-pip-version-check huggingface_hub==2.8.0
        "$cache/hub/bin/hf" download --local-dir "$cache/weights" HuggingFaceTB/SmolLM2-1.7B-Instruct model.safetensors \
            {config,generation_config,special_tokens_map,tokenizer,tokenizer_config}.json >/dev/null
        echo "FROM ." >"$cache/weights/Modelfile"
        create smollm2-weights -q q8_0 -f "$cache/weights/Modelfile"
        rm -r "$cache/weights" "$cache/hub"
    fi
    create smollm2-tools -f "$here/Modelfile"
}

# Runs the agent file NAME.toml as the run NAME, and leaves what `run --json` printed in $work/NAME.json.
ask_agent() {
    local name=$1 question=$2
    cp "$here/get_stock.py" "$work"
    sed "s/127\.0\.0\.1:11434/$OLLAMA_HOST/" "$here/$name.toml" >"$work/$name.toml"
    reseal run "$work/$name.toml" "$question" --name "$name" --json >"$work/$name.json" ||
        fail "the $name run did not finish: $(cat "$work/$name.json")"
    echo "$name: $(pick 'it["text"]' <"$work/$name.json")"
}

# The same, with a question that only the tool can answer. It fails unless the tool ran.
run_agent() {
    local name=$1 results
    ask_agent "$name" "How many apples are in stock?"
    # A correction is a tool message too, so look for what only the tool itself says.
    results=$(reseal show "$name" --context --json | pick '[m["content"] for m in it["messages"] if m["role"] == "tool"]')
    [[ $results == *"42 apples in stock"* ]] || fail "the $name run made no good tool call; its results were $results"
}
