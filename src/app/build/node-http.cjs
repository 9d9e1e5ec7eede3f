// Importing node:http from an ES module runs its lazy getters, and on Node 24 they load all of undici.
// biome-ignore lint/style/useNodejsImportProtocol: the bundler sends that spelling here
module.exports = require('http');
