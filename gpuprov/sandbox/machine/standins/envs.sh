#!/bin/bash
# python, pip, conda, micromamba and uv. An env is a real folder with real site-packages, but one interpreter is behind
# all of them, whatever version they claim, and an installed package is an empty module with a version,
# or one of simulated_frameworks.py.
# shellcheck disable=SC2016,SC2154 source=/dev/null
. /sandbox/standins/common.sh
self=/sandbox/standins/envs.sh
prefix=${0%/bin/*}
kernel=${HOME:-}/.local/share/jupyter/kernels/python3/kernel.json
site_packages() { echo "$1/lib/${real_python##*/}/site-packages"; }

# The options that each command takes, with = for a value. A test holds them against the real programs.
declare -A options=(
  ["pip install"]="-q --quiet -U --upgrade --user --target= --require-hashes --no-deps --no-build-isolation --force-reinstall
    --only-binary= --no-index --index-url= --extra-index-url= -f= --find-links= -e= -c= -r= --no-cache-dir --break-system-packages"
  ["pip uninstall"]="-y --yes"
  ["pip list"]="--format="
  ["uv pip install"]="-q --quiet -U --upgrade --python= --directory= --system-certs --target= --check --offline --no-deps
    --no-build --no-build-isolation --no-build-isolation-package= --force-reinstall --only-binary= --no-index --index-url=
    -f= --find-links= -e= -c= -r= --excludes= --extra= --group= --preview-features= --config-settings= --config-settings-package="
  ["uv pip uninstall"]="--python= --yes"
  ["uv pip list"]="--python= --format="
  ["uv venv"]="--seed --python= --no-index -f="
  ["uv sync"]="--quiet --frozen --inexact --active --python= --no-config --no-index -f= --no-build --no-build-isolation-package=
    --no-install-local --no-install-package= --no-default-groups --extra= --group= --package= --script="
  ["micromamba create"]="--yes --root-prefix= --prefix= --override-channels --channel="
  ["micromamba install"]="--yes --root-prefix= --prefix= --override-channels --channel="
)

# Sorts the arguments of the command $1. `given` gets each option's values, one a line, and `words` the rest.
declare -A given=()
words=()
parse() {
  [ -n "${options[$1]:-}" ] || unknown
  local known=" ${options[$1]//$'\n'/} "
  shift
  while [ $# -gt 0 ]; do
    if [[ $1 != -* ]]; then
      words+=("$1")
    elif [[ $known == *" $1 "* ]]; then
      given[$1]=yes
    elif [[ $known != *" ${1%%=*}= "* ]]; then
      unknown
    elif [[ $1 == *=* ]]; then
      given[${1%%=*}]+=${1#*=}$'\n'
    else
      given[$1]+=${2?}$'\n'
      shift
    fi
    shift
  done
}
values_of() { printf %s "${given[$1]:-}"; }

make_env() {
  local prefix=$1 kind=$2 version=$3 name
  [[ $version == *.*.* ]] || version+=.0
  mkdir -p "$prefix/bin" "$(site_packages "$prefix")"
  printf 'home = %s\ninclude-system-site-packages = false\nsimulated = %s\n' "${real_python%/*}" "$version" >"$prefix/pyvenv.cfg"
  printf '/sandbox/standins\nimport simulated_hooks; simulated_hooks.install()\n' >"$(site_packages "$prefix")/sandbox.pth"
  [ "$kind" != system ] || return 0
  for name in python python3 pip; do ln -sf "$self" "$prefix/bin/$name"; done
  mkdir -p "$(site_packages "$prefix")/pip"
  if [ "$kind" = venv ]; then
    printf 'deactivate() { PATH=${PATH#*:}; unset VIRTUAL_ENV; unset -f deactivate; }\nexport VIRTUAL_ENV=%q PATH=%q:$PATH PS1="(%s) ${PS1:-}"\n' \
      "$prefix" "$prefix/bin" "${prefix##*/}" >"$prefix/bin/activate"
  fi
  [ $# -lt 4 ] || install_package "$prefix" "$4"
}

install_package() {
  local site name=${2%%[^A-Za-z0-9_.-]*} version=9.9.9 module is_cpu_only library
  site=$(site_packages "$1")
  [[ $name != no-such-* ]] || { echo "ERROR: No matching distribution found for $name" >&2; exit 1; }
  # An extra is installed even where the package is there already, and removes nothing.
  if [[ $2 =~ ^jax\[cuda(1[0-9])?[^=]*(==[0-9.]*[0-9])? ]]; then
    for library in "jax-cuda${BASH_REMATCH[1]:-12}"-{plugin,pjrt}"${BASH_REMATCH[2]}"; do install_package "$1" "$library"; done
  fi
  if [[ $2 =~ ==([0-9][0-9a-z.+]*[0-9a-z]) || $2 =~ /$name-([^-]+)-.*\.whl$ ]]; then
    version=${BASH_REMATCH[1]}
    # As with pip, any variant of the version satisfies a requirement that names none.
    if [ -d "$site/$name-$version.dist-info" ] || compgen -G "$site/$name-$version+*" >/dev/null; then return; fi
  elif compgen -G "$site/$name-[0-9]*.dist-info" >/dev/null; then
    return
  fi
  # torch's wheels take 2.6 GiB as they are unpacked.
  if [[ $name == torch && $(stat -fc %T "${TMPDIR:-/tmp}") == tmpfs && $(($(stat -fc '%a*%S' "${TMPDIR:-/tmp}") >> 30)) -lt 3 ]]; then
    echo "ERROR: No space left on device (simulated)" >&2; exit 1
  fi
  module=${name%-[cg]pu}
  rm -rf "$site/$name"-[0-9]*.dist-info
  mkdir -p "$site/${module//-/_}" "$site/$name-$version.dist-info"
  if [ "$name" = tensorflow ]; then
    for library in cublas/lib/libcublas.so.12 cudnn/lib/libcudnn.so.9 cusolver/lib/libcusolver.so.11 cuda_nvcc/bin/ptxas; do
      install -D /dev/null "$site/nvidia/$library"
    done
  fi
  printf '"""Simulated."""\n__version__ = "%s"\n' "$version" >"$site/${module//-/_}/__init__.py"
  if [[ $module =~ ^(torch|tensorflow|jax)$ ]]; then
    [[ $2 =~ [-+]cpu|^jax(==|$) ]] && is_cpu_only=True || is_cpu_only=False
    echo "import simulated_frameworks; simulated_frameworks.become(__name__, __version__, is_cpu_only=$is_cpu_only)" >>"$site/$module/__init__.py"
  fi
  printf 'Metadata-Version: 2.1\nName: %s\nVersion: %s\n' "$name" "$version" >"$site/$name-$version.dist-info/METADATA"
  [ "$name" != torch ] || ln -sf "$self" "$1/bin/torchrun"
  echo "Successfully installed $name-$version (simulated)"
}

# The packages of a uv.lock or pylock.toml as name==version, whatever their extras and groups.
locked_in() {
  awk -F '"' '
    function flush() { if (version != "" && !is_virtual && (has_linux || !has_wheels)) print name "==" version }
    /^\[\[packages?\]\]/ { flush(); name = version = is_virtual = has_linux = has_wheels = "" }
    /^name = / { name = $2 }
    /^version = / { version = $2 }
    /^source = . virtual/ { is_virtual = 1 }
    /\.whl"/ { has_wheels = 1; if (/linux|-any\.whl/) has_linux = 1 }
    END { flush() }' "$1"
}

# The requirements of a file, one a line. Of a pyproject.toml or a script, only its `dependencies`.
requirements_in() {
  case ${1##*/} in
    pylock*.toml) locked_in "$1" ;;
    *.toml | *.py)
      sed 's/^# //' "$1" | awk '/^dependencies *= *\[/ { is_in = 1 } is_in { print; gsub(/"[^"]*"/, ""); if (/\]/) exit }' |
        grep -o '"[^"]*"' | tr -d '" '
      ;;
    *) cat "$1" ;;
  esac
}

must_exist() { [ -e "${1%%\[*}" ] || { echo "ERROR: $1 does not exist" >&2; exit 1; }; }

# pip install, uv pip install and uv sync. Nothing is resolved: a package has no dependencies but what is pinned.
install_all() {
  local wanted=() pinned=() excluded file line
  [ -z "${given[--check]:-}" ] || exit 1
  # For uv itself, or only to fill the cache.
  if [ -n "${given[--target]:-}" ]; then install -D "$self" "$(values_of --target)/bin/uv" && return; fi
  excluded=" $({ values_of --no-install-package && values_of --excludes | xargs -rd'\n' cat; } | tr '\n' ' ') "
  while read -r file; do must_exist "$file"; done < <(values_of -e && values_of -c && values_of -r)
  while read -r line; do
    case $line in
      '-e '[./]* | [./]*) must_exist "${line#-e }" ;;
      -* | '' | '#'*) ;;
      *) wanted+=("${line%% *}") ;;
    esac
  done < <(values_of -r | while read -r file; do requirements_in "$file"; done)
  for line in "${words[@]}"; do
    # An index of PyTorch's holds one variant.
    if [[ $line == torch==*.[0-9] && $(values_of --index-url) =~ /(cu[0-9]+) ]]; then line+=+${BASH_REMATCH[1]}; fi
    wanted+=("$line")
  done
  [ -n "${given[--no-deps]:-}" ] || mapfile -t pinned < <(values_of -c | xargs -rd'\n' grep -hE '^[A-Za-z0-9._-]+==')
  for line in "${wanted[@]}" "${pinned[@]}"; do
    [[ $excluded == *" ${line%%[^A-Za-z0-9_.-]*} "* ]] || install_package "$prefix" "$line"
  done
}

# $1 is `pip` or `uv pip`.
pip() {
  local site name
  case "${*:2}" in
    "config list") return ;;
    "show "*) cat "$(site_packages "$prefix")/$3"-[0-9]*.dist-info/METADATA; return ;;
  esac
  parse "$1 ${2:-}" "${@:3}"
  [ "$1" = pip ] || prefix=$(values_of --python) prefix=${prefix%/bin/*}
  site=$(site_packages "$prefix")
  case $2 in
    list) find "$site" -maxdepth 1 -name '*.dist-info' -printf '%f\n' | sed -E 's/-([0-9][^-]*)\.dist-info$/==\1/' ;;
    uninstall) for name in "${words[@]}"; do rm -rf "${site:?}/${name//-/_}" "$site/$name"-[0-9]*.dist-info; done ;;
    install) install_all ;;
  esac
}

case "$tool $*" in
  "make-env "*) make_env "$@" ;;
  # As NVIDIA's wheels lay it out: no lib64, and no library without a version in its name.
  "make-pip-toolkit "*)
    toolkit=$(site_packages "$1")/nvidia/cu${2%.*}
    mkdir -p "$toolkit"/{bin,lib}
    touch "$toolkit/lib/libcudart.so.${2%.*}"
    printf '#!/bin/sh\necho "Cuda compilation tools (simulated), release %s, V%s.0"\n' "$2" "$2" >"$toolkit/bin/nvcc"
    chmod +x "$toolkit/bin/nvcc"
    ln -s "$toolkit" "$1/cuda"
    ;;
  "make-conda "*)
    make_env "$1" conda "$system_python"
    ln -s "$self" "$1/bin/conda"
    ln -s "$self" "$1/bin/jupyter"
    mkdir -p "$1/etc/profile.d"
    cp /sandbox/standins/conda-hook.sh "$1/etc/profile.d/conda.sh"
    ;;
  "micromamba shell hook --shell posix") sed 's/^conda()/micromamba()/' /sandbox/standins/conda-hook.sh ;;
  "micromamba "*)
    parse "micromamba $1" "${@:2}"
    prefix=$(values_of --prefix)
    [ -n "$prefix" ] || unknown
    [ "$1" = install ] || make_env "$prefix" conda "$([[ $arguments =~ \ python=([0-9.]+) ]] && echo "${BASH_REMATCH[1]}" || echo 3.13)"
    for name in "${words[@]}"; do
      [[ $name =~ ^(python|pip)(=|$) ]] || install_package "$prefix" "${name/#pytorch/torch}"
    done
    ;;
  "uv --version") echo "uv 0.13.15 (simulated)" ;;
  "uv cache dir") echo "$HOME/.cache/uv" ;;
  "uv venv --seed --python "*) parse "uv venv" "${@:2}" && make_env "${words[0]}" venv "$(values_of --python)" ;;
  "uv pip "*" --python "*) pip "uv pip" "${@:2}" ;;
  "uv sync --frozen "*)
    parse "uv sync" "${@:2}"
    prefix=$UV_PROJECT_ENVIRONMENT script=$(values_of --script)
    must_exist "${script:-uv}.lock"
    mapfile -t words < <(locked_in "${script:-uv}.lock")
    install_all
    ;;
  "uv run "[!-]*) if [[ $2 == *.py ]]; then exec python "${@:2}"; else exec "${@:2}"; fi ;;
  "jupyter kernelspec list --json")
    echo "{\"kernelspecs\": {\"python3\": {\"spec\": $(cat "$kernel" 2>/dev/null || echo "{\"argv\": [\"$prefix/bin/python\"]}")}}}"
    ;;
  "torchrun "*) exec -a "$prefix/bin/python" "$real_python" /sandbox/standins/collective.py "$@" ;;
  "pip "*) pip pip "$@" ;;
  python*)
    read_setting version "$prefix/pyvenv.cfg" 'simulated = '
    case "$*" in
      --version | -V) echo "Python $version" ;;
      "-m pip "*) pip pip "${@:3}" ;;
      "-m ipykernel install --user --name python3")
        mkdir -p "${kernel%/*}"
        echo "{\"argv\": [\"$0\", \"-m\", \"ipykernel_launcher\"]}" >"$kernel"
        ;;
      "-m venv "*)
        if [ -n "$lacks_venv" ] && [ ! -e /sandbox/packages/python3-venv ]; then echo "ensurepip is not available" >&2; exit 1; fi
        make_env "$3" venv "$version"
        ;;
      # Under the env's name, so that it finds pyvenv.cfg and the env's packages.
      *) exec -a "$0" "$real_python" "$@" ;;
    esac
    ;;
  *) unknown ;;
esac
