// The floor for a launch: fastify, answering the hook without doing anything. Usage: bare-server.js SOCKET
import fastify from 'fastify';

const app = fastify();
app.post('/v1/bindings', async () => 'export AFFINITY_CPUS=0\n');
await app.listen({ path: process.argv[2], writableAll: true });
console.log('ready');
