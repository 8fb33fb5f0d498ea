# shellcheck shell=bash
# The one image that the tests use: busybox and the workload program. Nothing is pulled.

# Makes $WORK/rootfs, and $WORK/image.tar for engines to load.
build_image() {
	[[ -e $WORK/image.tar ]] && return 0
	local root=$WORK/rootfs parts=$WORK/image layer config
	mkdir -p "$WORK"
	mount -t tmpfs -o mode=755 tests "$WORK" # systemd mounts /run noexec
	mount --make-rshared "$WORK"
	mkdir -p "$root"/{bin,dev,etc,proc,sys,tmp} "$parts"
	cp "$(command -v busybox)" "$TOOLS/workload" "$root/bin"
	chroot "$root" /bin/busybox --install -s /bin
	tar -C "$root" -cf "$parts/layer.tar" .
	read -r layer _ < <(sha256sum "$parts/layer.tar")
	jq -n --arg layer "sha256:$layer" --arg architecture "$(dpkg --print-architecture)" '{
		os: "linux", $architecture, config: {Env: ["PATH=/bin"]}, rootfs: {type: "layers", diff_ids: [$layer]}
	}' >"$parts/config"
	read -r config _ < <(sha256sum "$parts/config")
	mv "$parts/config" "$parts/$config.json"
	jq -n --arg config "$config.json" --arg tag "$IMAGE" \
		'[{Config: $config, RepoTags: [$tag], Layers: ["layer.tar"]}]' >"$parts/manifest.json"
	tar -C "$parts" -cf "$WORK/image.tar" manifest.json layer.tar "$config.json"
}
