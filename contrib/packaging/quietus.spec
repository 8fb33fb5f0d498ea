# rpmbuild -tb quietus-VERSION.tar.gz
# Few RPM distributions have static yajl and protobuf-c, so the programs are dynamic unless --with static is given.
%bcond_with static
%{!?_unitdir: %global _unitdir /usr/lib/systemd/system}
%{!?_presetdir: %global _presetdir /usr/lib/systemd/system-preset}

Name:           quietus
Version:        0.2.0
Release:        1%{?dist}
Summary:        Dependable end of life for containers
License:        Apache-2.0
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  gcc make scdoc systemd-rpm-macros protobuf-c-compiler
BuildRequires:  pkgconfig(cmocka) pkgconfig(libcap) pkgconfig(libmd) pkgconfig(libprotobuf-c) pkgconfig(libseccomp) pkgconfig(yajl)
Requires:       (runc or crun or containerd.io)

%description
quietus notices an OOM kill anywhere in a container, finishes kills that would
hang, says why a process cannot die, and hands a GPU on only when it is free.
It has no daemon: engines reach it through a containerd shim, a runc wrapper or
OCI hooks. Installing it changes no engine until "quietus setup" is run.

%prep
%autosetup

%build
%configure --runstatedir=/run --docdir=%{_docdir}/%{name} --enable-static=%{?with_static:yes}%{!?with_static:no}
%make_build

%install
%make_install systemdunitdir=%{_unitdir}
# Without a preset, Fedora and RHEL leave every unit disabled.
install -d %{buildroot}%{_presetdir}
printf 'enable %%s\n' quietus-access.socket quietus-recover.service quietus-recover.timer \
	>%{buildroot}%{_presetdir}/80-quietus.preset

%check
%make_build check

%pre
# Presets apply only to a first install, and the socket must take over from the setuid program.
if [ -u %{_libexecdir}/quietus/quietus-access ]; then
	touch /run/quietus-was-setuid
fi

%post
%{?systemd_post:%systemd_post quietus-access.socket quietus-recover.service quietus-recover.timer quietus-metrics.timer}
if [ -e /run/quietus-was-setuid ]; then
	rm /run/quietus-was-setuid
	systemctl --no-reload preset quietus-access.socket || :
fi
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload
	for unit in quietus-access.socket quietus-recover.timer; do
		if systemctl is-enabled --quiet $unit; then systemctl start $unit || :; fi
	done
fi

%preun
if [ "$1" -eq 0 ]; then
	%{_libexecdir}/quietus/before-removal
fi
%{?systemd_preun:%systemd_preun quietus-access.socket quietus-recover.service quietus-recover.timer quietus-metrics.timer}

%postun
if [ "$1" -eq 0 ] && [ -e /run/quietus-stand-ins ]; then
	while read -r target link; do
		mkdir -p "$(dirname "$link")" && ln -sf "$target" "$link"
	done </run/quietus-stand-ins
	rm /run/quietus-stand-ins
fi

%files
%license LICENSE
%doc %{_docdir}/%{name}
%{_bindir}/containerd-shim-quietus-v2
%{_bindir}/quietus
%{_bindir}/quietus-nri
%{_bindir}/quietus-runc
%dir %{_libexecdir}/quietus
%{_libexecdir}/quietus/before-removal
%{_libexecdir}/quietus/quietus-hook
%{_libexecdir}/quietus/quietus-nvml
%{_libexecdir}/quietus/quietus-access
%{_datadir}/quietus
%{_datadir}/bash-completion/completions/quietus
%{_datadir}/fish/vendor_completions.d/quietus.fish
%{_datadir}/zsh/*/_quietus
%{_mandir}/man5/quietus.conf.5*
%{_mandir}/man8/*quietus*.8*
%{_unitdir}/quietus-*
%{_presetdir}/80-quietus.preset
