#!/bin/sh
# Makes a fresh key and stores it as the Secret windfirm-tls. Whoever can read that Secret can
# run code on the cluster. Arguments go to kubectl: sh make-secret.sh --namespace windfirm
set -eu
umask 077
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 \
    -subj /CN=windfirm -keyout "$folder/tls.key" -out "$folder/tls.crt"
kubectl create secret tls windfirm-tls --key "$folder/tls.key" --cert "$folder/tls.crt" "$@"
