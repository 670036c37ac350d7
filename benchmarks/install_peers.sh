#!/bin/sh
# Peers whose needs clash with ours get environments of their own, under .bench/.
# One that does not install is reported as missing, and the others still run.
install() {
  name=$1
  shift
  [ -e ".bench/$name/done" ] && return
  "${PYTHON:-python3}" -m venv ".bench/$name" && ".bench/$name/bin/pip" install --quiet "$@" &&
    touch ".bench/$name/done"
}
install adelie adelie==1.1.52 'numpy<2'
install glum glum==3.4.1
install boosting lightgbm==4.7.0 interpret-core==0.7.8 pandas scikit-learn
install mlserver mlserver==1.7.1 mlserver-sklearn==1.7.1 opentelemetry-instrumentation-fastapi==0.67b1 \
  opentelemetry-instrumentation-grpc==0.67b1
install cluster pyspark==4.3.0 dask-ml==2025.1.0 'dask[complete]'
if [ ! -e .bench/r/bin/Rscript ] && command -v micromamba >/dev/null; then
  micromamba create --yes --quiet --prefix "$PWD/.bench/r" --channel conda-forge r-glmnet r-doparallel
fi
[ -e .bench/r/bin/Rscript ] || command -v Rscript >/dev/null ||
  echo "For glmnet, install R with the packages glmnet and doParallel."
exit 0
