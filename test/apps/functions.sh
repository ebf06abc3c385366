# shellcheck shell=bash
# Programs with options of their own, each made to print a result and a rate as the others do.

# again COMMAND...: repeats it for RUN_SECONDS, with its output in the file "out".
again() {
    local start=${EPOCHREALTIME/./} limit rounds=0 elapsed=-1
    limit=$(printf %.0f "${RUN_SECONDS}e6")
    while ((elapsed < limit)); do
        "$@" >out || return
        rounds=$((rounds + 1)) elapsed=$((${EPOCHREALTIME/./} - start))
    done
    echo "rate: $((rounds * 10 ** 12 / elapsed))e-6"
}

# unpacks COMMAND...: whether it makes the reads again out of "out".
unpacks() { "$@" <out | cmp - "$DATA/reads.sam" && echo 'result: the same reads'; }

# simulate COMMAND...: runs GROMACS in a folder of its own.
simulate() (
    cd "$(mktemp -dp .)" || return
    "$@" -s "$DATA/argon.tpr" -maxh "$(awk "BEGIN { print $RUN_SECONDS / 3600 }")" -noconfout 2>log ||
        { cat log >&2 && return 1; }
    awk '/LJ \(SR\)/ && !seen++ { getline; printf "result: %.0f\n", $1 / 10 } /^Performance:/ { print "rate:", $2 }' md.log
)

# melt COMMAND...: runs LAMMPS.
melt() {
    "$@" -in "$PROGRAMS/melt.lammps" -log none >out || { cat out >&2 && return 1; }
    awk '/^result/; /^Loop time/ { rate = $9 / $4 } END { print "rate:", rate }' out
}

# twice COMMAND: runs two of it at once, each in a folder of its own.
twice() {
    mkdir first second
    (cd first && eval "$1") &
    (cd second && eval "$1") && wait $!
}
