// Stands in the bundle for the parts of fastify that we never use. Their source alone costs memory.
module.exports = () => {
  throw new Error('this part of fastify was left out of the bundle');
};
