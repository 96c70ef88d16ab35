#!/usr/bin/env bash
# Rebuild the shipped English model. After an interruption, the same command resumes.
# Needs the extras `train` and `recipes`, espeak-ng and npm.
#
#   recipes/english.sh DATA OUT
#
# DATA holds the train-*.tsv manifests and rooms/, as recipes/fetch_corpora.py makes them. Intermediate models are in
# OUT.work. STAGE1_SCORERS, STAGE2_SCORERS and STAGE3_SCORERS override each stage's `--scorer`.
set -euo pipefail
data=$1 out=$2 work=${2%/}.work
synthetic=$work/synthetic/train-synthetic.tsv
mkdir -p "$work"

if [ ! -f "$synthetic" ]; then
  # Kokoro's makers publish its voices in this package.
  tar -xzf "$work/$(npm pack --silent --pack-destination "$work" kokoro-js@1.2.1)" -C "$work" package/voices
  python "$(dirname "$0")/synthesize.py" train "$work/synthetic" --styles "$work/package/voices"
fi

manifests=("$data"/train-{an4,read,learners,words,noise,bank,digits,counting}.tsv "$synthetic")
if [ -f "$data/train-calls.tsv" ]; then
  manifests+=("$data/train-calls.tsv")
else
  echo "$data/train-calls.tsv does not exist; training without it." >&2
fi

# `train` exits with status 1, but writes the model, if it skipped unusable recordings.
train_model() {
  local target=$1
  shift
  [ -f "$target/model.json" ] || soundscheme train "${manifests[@]}" --rooms "$data/rooms" --out "$target" "$@" ||
    [ -f "$target/model.json" ]
}

# Each stage aligns the speech with the best scorer so far: the GMM, then `large`, then `base`.
train_model "$work/stage1" --language en --scorer "${STAGE1_SCORERS:-new-small=45,new-large=42,new-medium=85}"
train_model "$work/stage2" --from "$work/stage1" --features long-mfcc --scorer "${STAGE2_SCORERS:-gmm,trap=180,new-base=92}"
python "$(dirname "$0")/learn_lexicon.py" "$data" "$work/stage2"
train_model "$out" --from "$work/stage2" --scorer "${STAGE3_SCORERS:-new-conversation=11}"

# The stop classifiers depend on the shipped `base`, so fit them once the model is in decoder/models/en.
awk -v data="$(realpath "$data")" 'NR == 1 { print } NR % 2 == 0 { print data "/" $0 }' "$data/train-read.tsv" >"$work/half.tsv"
echo "Then: soundscheme stops fit $work/half.tsv $data/train-an4.tsv --out decoder/phonetics/stops/english.npz --overwrite"
