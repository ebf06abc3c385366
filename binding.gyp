# What `npm run build` uses where CMake is missing. Keep it in step with CMakeLists.txt.
{
  'variables': {
    'client_sources': [
      'native/hook/client.c',
      'native/hook/memory.c',
      'native/hook/reply.c',
      'native/hook/task.c',
      'native/hook/text.c',
    ],
    'static_flag': '<!(${CC:-cc} -print-file-name=libc.a | grep -q ^/ && echo -static || echo -O2)',
  },
  'target_defaults': {
    'defines': ['_GNU_SOURCE'],
    'cflags': ['-Wall', '-Wextra', '-fstack-protector-strong', '-fvisibility=hidden'],
    'cflags_c': ['-std=gnu11'],
  },
  'targets': [
    {
      'target_name': 'affinityd',
      'sources': ['native/addon/addon.cc'],
      'include_dirs': ['<!(node -p "require(\'node-addon-api\').include_dir")'],
      'defines': ['NAPI_VERSION=8', 'NAPI_CPP_EXCEPTIONS'],
      'cflags_cc!': ['-fno-exceptions'],
    },
    {
      'target_name': 'affinity-hook',
      'type': 'executable',
      'sources': ['native/hook/main.c', 'native/hook/ask.c', 'native/hook/epilog.c', 'native/hook/gate.c', 'native/hook/self.c', '<@(client_sources)'],
      'ldflags': ['<(static_flag)'],
      'ldflags!': ['-rdynamic'],
    },
    {
      'target_name': 'affinity-rank',
      'type': 'executable',
      'sources': ['native/hook/rank.c', 'native/hook/self.c', '<@(client_sources)'],
      'ldflags': ['<(static_flag)'],
      'ldflags!': ['-rdynamic'],
    },
    {
      'target_name': 'affinity-gpu-probe',
      'type': 'executable',
      'sources': [
        'native/gpu-probe/main.c',
        'native/gpu-probe/describe.c',
        'native/gpu-probe/files.c',
        'native/gpu-probe/json.c',
        'native/gpu-probe/use.c',
      ],
      'libraries': ['-Wl,--no-as-needed', '-l:libdl.so.2'],
      'ldflags!': ['-rdynamic'],
    },
  ],
  'conditions': [
    ['"<!(test -e /usr/include/slurm/spank.h && echo yes || echo no)" == "yes"', {
      'targets': [
        {
          'target_name': 'affinity',
          'type': 'loadable_module',
          'product_extension': 'so',
          'sources': ['native/spank/plugin.c', 'native/spank/spec_check.c', '<@(client_sources)'],
        },
      ],
    }],
  ],
}
