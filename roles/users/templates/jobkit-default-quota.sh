# Managed by Ansible: role users. Limits each user's folder that is in no project yet. The next site.yml takes over.
set -eu
limit={{ __users_plan.quotas.default }}
[ "$limit" != 0 ] || exit 0
cd {{ __users_served_dir | quote }}
disk=$(findmnt --noheadings --first-only --direction=backward --output=TARGET --target .)

without_project() {
  for each in user-*-jobkit-volume-*; do
    if [ -d "$each" ] && [ "$(xfs_io -r -c lsproj "$each")" = "projid = 0" ]; then echo "$each"; return; fi
  done
}

# systemd tells of no folder that is made while this runs, so it looks again after each.
while folder=$(without_project); [ -n "$folder" ]; do
  project=$(xfs_quota -x -c 'report -p -b -n -N' "$disk" | tr -d '#' |
    awk 'BEGIN { last = 100000 } $1 > last { last = $1 } END { print last + 1 }')
  xfs_quota -x -c "limit -p bhard=$limit $project" "$disk"
  (cd "$folder" && xfs_quota -x -c "project -s -p . $project" "$disk")
  [ "$(xfs_io -r -c lsproj "$folder")" = "projid = $project" ]
done
