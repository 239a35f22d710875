var ve=Object.defineProperty;var _=(r,e)=>ve(r,"name",{value:e,configurable:!0});var l=class r{static{_(this,"BufferHandle")}static __wrap(e){let t=Object.create(r.prototype);return t.__wbg_ptr=e,te.register(
t,t.__wbg_ptr,t),t}static __unwrap(e){return e instanceof r?e.__destroy_into_raw():0}__destroy_into_raw(){let e=this.__wbg_ptr;
return this.__wbg_ptr=0,te.unregister(this),e}free(){let e=this.__destroy_into_raw();o.__wbg_bufferhandle_free(e,0)}static array(e,t,n){
let s=+n,i=p(e,o.__wbindgen_malloc,o.__wbindgen_realloc),c=d,a=o.bufferhandle_array(i,c,t,s);return r.__wrap(a)}static gpu(e,t,n,s,i,c,a){
k(t,R);let u=+s,b=+i,y=+c,A=+(g(a)?0:a),v=p(e,o.__wbindgen_malloc,o.__wbindgen_realloc),D=d,L=o.bufferhandle_gpu(v,D,t.__wbg_ptr,
n,u,b,y,!g(a),A);return r.__wrap(L)}static list(e){let t=Fe(e,o.__wbindgen_malloc),n=d,s=o.bufferhandle_list(t,n);return r.
__wrap(s)}static refused(e){let t=p(e,o.__wbindgen_malloc,o.__wbindgen_realloc),n=d,s=o.bufferhandle_refused(t,n);return r.
__wrap(s)}};Symbol.dispose&&(l.prototype[Symbol.dispose]=l.prototype.free);var R=class{static{_(this,"DeviceHandle")}__destroy_into_raw(){
let e=this.__wbg_ptr;return this.__wbg_ptr=0,ne.unregister(this),e}free(){let e=this.__destroy_into_raw();o.__wbg_devicehandle_free(
e,0)}constructor(e){let t=o.devicehandle_new(e);return this.__wbg_ptr=t,ne.register(this,this.__wbg_ptr,this),this}};Symbol.
dispose&&(R.prototype[Symbol.dispose]=R.prototype.free);var P=class r{static{_(this,"ElasticHandle")}static __wrap(e){let t=Object.
create(r.prototype);return t.__wbg_ptr=e,re.register(t,t.__wbg_ptr,t),t}__destroy_into_raw(){let e=this.__wbg_ptr;return this.
__wbg_ptr=0,re.unregister(this),e}free(){let e=this.__destroy_into_raw();o.__wbg_elastichandle_free(e,0)}allReduce(e,t,n,s){
let i,c=0;try{k(e,l),i=e.__destroy_into_raw(),g(t)||(k(t,l),c=t.__destroy_into_raw())}catch(u){throw c&&o.__wbg_bufferhandle_free(
c,1),i&&o.__wbg_bufferhandle_free(i,1),u}return o.elastichandle_allReduce(this.__wbg_ptr,i,c,n,s)}cancel(){o.elastichandle_cancel(
this.__wbg_ptr)}group(){let e=o.elastichandle_group(this.__wbg_ptr);return O.__wrap(e)}setDeadline(e){let t=o.elastichandle_setDeadline(
this.__wbg_ptr,e);if(t[1])throw V(t[0])}steps(){return o.elastichandle_steps(this.__wbg_ptr)}sync(e){k(e,l);var t=e.__destroy_into_raw();
return o.elastichandle_sync(this.__wbg_ptr,t)}};Symbol.dispose&&(P.prototype[Symbol.dispose]=P.prototype.free);var O=class r{static{
_(this,"GroupHandle")}static __wrap(e){let t=Object.create(r.prototype);return t.__wbg_ptr=e,_e.register(t,t.__wbg_ptr,t),
t}__destroy_into_raw(){let e=this.__wbg_ptr;return this.__wbg_ptr=0,_e.unregister(this),e}free(){let e=this.__destroy_into_raw();
o.__wbg_grouphandle_free(e,0)}abort(e){let t=p(e,o.__wbindgen_malloc,o.__wbindgen_realloc),n=d;o.grouphandle_abort(this.
__wbg_ptr,t,n)}algorithm(){return o.grouphandle_algorithm(this.__wbg_ptr)}call(e,t,n,s,i){let c,a,u,b=0;try{c=p(e,o.__wbindgen_malloc,
o.__wbindgen_realloc),a=d,k(t,l),u=t.__destroy_into_raw(),g(n)||(k(n,l),b=n.__destroy_into_raw())}catch(A){throw b&&o.__wbg_bufferhandle_free(
b,1),u&&o.__wbg_bufferhandle_free(u,1),c&&o.__wbindgen_free(c,a*1,1),A}return o.grouphandle_call(this.__wbg_ptr,c,a,u,b,
s,i)}close(){return o.grouphandle_close(this.__wbg_ptr)}links(){return o.grouphandle_links(this.__wbg_ptr)}members(){return o.
grouphandle_members(this.__wbg_ptr)}rank(){return o.grouphandle_rank(this.__wbg_ptr)>>>0}recover(){return o.grouphandle_recover(
this.__wbg_ptr)}roster(){return o.grouphandle_roster(this.__wbg_ptr)}routes(e,t,n,s){let i=+n,c=+s,a,u,b,y;try{a=p(e,o.__wbindgen_malloc,
o.__wbindgen_realloc),u=d,b=p(t,o.__wbindgen_malloc,o.__wbindgen_realloc),y=d}catch(v){throw b&&o.__wbindgen_free(b,y*1,
1),a&&o.__wbindgen_free(a,u*1,1),v}return o.grouphandle_routes(this.__wbg_ptr,a,u,b,y,i,c)}setDeadline(e){let t=o.grouphandle_setDeadline(
this.__wbg_ptr,e);if(t[1])throw V(t[0])}size(){return o.grouphandle_size(this.__wbg_ptr)>>>0}split(e,t){return o.grouphandle_split(
this.__wbg_ptr,e,t)}subgroup(e,t){let n=p(e,o.__wbindgen_malloc,o.__wbindgen_realloc),s=d,i=o.grouphandle_subgroup(this.
__wbg_ptr,n,s,t);if(i[2])throw V(i[1]);return r.__wrap(i[0])}waits(){let e=o.grouphandle_waits(this.__wbg_ptr);var t=Oe(
e[0],e[1]).slice();return o.__wbindgen_free(e[0],e[1]*8,8),t}};Symbol.dispose&&(O.prototype[Symbol.dispose]=O.prototype.
free);function oe(r,e,t,n){let s=+e,i=p(r,o.__wbindgen_malloc,o.__wbindgen_realloc),c=d;return o.join(i,c,s,t,n)}_(oe,"j\
oin");function Q(){return o.pause()}_(Q,"pause");function ie(){return{__proto__:null,"./bindings_bg.js":{__proto__:null,
__wbg_Error_02b8ce375795f720:_(function(e,t){return Error(h(e,t))},"__wbg_Error_02b8ce375795f720"),__wbg_Number_6570ac8c87e3ba49:_(
function(e){return Number(e)},"__wbg_Number_6570ac8c87e3ba49"),__wbg___wbindgen_bigint_get_as_i64_7b5a0b7aef57e519:_(function(e,t){
let n=t,s=typeof n=="bigint"?n:void 0;w().setBigInt64((e>>>0)+8,g(s)?BigInt(0):s,!0),w().setInt32((e>>>0)+0,!g(s),!0)},"\
__wbg___wbindgen_bigint_get_as_i64_7b5a0b7aef57e519"),__wbg___wbindgen_boolean_get_7667a6a5929bff55:_(function(e){let t=e,
n=typeof t=="boolean"?t:void 0;return g(n)?16777215:n?1:0},"__wbg___wbindgen_boolean_get_7667a6a5929bff55"),__wbg___wbindgen_debug_string_ad5ded44070a42e5:_(
function(e,t){let n=ce(t),s=p(n,o.__wbindgen_malloc,o.__wbindgen_realloc),i=d;w().setInt32((e>>>0)+4,i,!0),w().setInt32(
(e>>>0)+0,s,!0)},"__wbg___wbindgen_debug_string_ad5ded44070a42e5"),__wbg___wbindgen_is_bigint_ea1709d474307aac:_(function(e){
return typeof e=="bigint"},"__wbg___wbindgen_is_bigint_ea1709d474307aac"),__wbg___wbindgen_is_falsy_8e3832844fa525cc:_(function(e){
return!e},"__wbg___wbindgen_is_falsy_8e3832844fa525cc"),__wbg___wbindgen_is_function_93e4d34929e77742:_(function(e){return typeof e==
"function"},"__wbg___wbindgen_is_function_93e4d34929e77742"),__wbg___wbindgen_is_null_or_undefined_ae9d425ef0601443:_(function(e){
return e==null},"__wbg___wbindgen_is_null_or_undefined_ae9d425ef0601443"),__wbg___wbindgen_is_object_ed9799f5886d009e:_(
function(e){let t=e;return typeof t=="object"&&t!==null},"__wbg___wbindgen_is_object_ed9799f5886d009e"),__wbg___wbindgen_is_undefined_0f0b54445780118d:_(
function(e){return e===void 0},"__wbg___wbindgen_is_undefined_0f0b54445780118d"),__wbg___wbindgen_jsval_eq_67eb25cbb781e9ab:_(
function(e,t){return e===t},"__wbg___wbindgen_jsval_eq_67eb25cbb781e9ab"),__wbg___wbindgen_jsval_loose_eq_8058a41db59058e6:_(
function(e,t){return e==t},"__wbg___wbindgen_jsval_loose_eq_8058a41db59058e6"),__wbg___wbindgen_number_get_07fa39051e7de697:_(
function(e,t){let n=t,s=typeof n=="number"?n:void 0;w().setFloat64((e>>>0)+8,g(s)?0:s,!0),w().setInt32((e>>>0)+0,!g(s),!0)},
"__wbg___wbindgen_number_get_07fa39051e7de697"),__wbg___wbindgen_string_get_034cf9622094c65b:_(function(e,t){let n=t,s=typeof n==
"string"?n:void 0;var i=g(s)?0:p(s,o.__wbindgen_malloc,o.__wbindgen_realloc),c=d;w().setInt32((e>>>0)+4,c,!0),w().setInt32(
(e>>>0)+0,i,!0)},"__wbg___wbindgen_string_get_034cf9622094c65b"),__wbg___wbindgen_throw_5fdf39e2e70b75b3:_(function(e,t){
throw new Error(h(e,t))},"__wbg___wbindgen_throw_5fdf39e2e70b75b3"),__wbg__wbg_cb_unref_ab6f575739c988e0:_(function(e){e.
_wbg_cb_unref()},"__wbg__wbg_cb_unref_ab6f575739c988e0"),__wbg_bufferedAmount_cf92a90dee73b882:_(function(e){return e.bufferedAmount},
"__wbg_bufferedAmount_cf92a90dee73b882"),__wbg_bufferhandle_unwrap:_(function(e){return l.__unwrap(e)},"__wbg_bufferhand\
le_unwrap"),__wbg_byteOffset_4a857a9f6b28f0a1:_(function(e){return e.byteOffset},"__wbg_byteOffset_4a857a9f6b28f0a1"),__wbg_call_4073268fc3103920:_(
function(){return f(function(e,t){return e.call(t)},arguments)},"__wbg_call_4073268fc3103920"),__wbg_call_7d3ce3f94da3e920:_(
function(){return f(function(e,t,n){return e.call(t,n)},arguments)},"__wbg_call_7d3ce3f94da3e920"),__wbg_call_b5568c7aef646b22:_(
function(){return f(function(e,t,n,s,i){return e.call(t,n,s,i)},arguments)},"__wbg_call_b5568c7aef646b22"),__wbg_clearTimeout_122249a6036df0eb:_(
function(e){return clearTimeout(e)},"__wbg_clearTimeout_122249a6036df0eb"),__wbg_close_579e7b41b8f75b7d:_(function(e){e.
close()},"__wbg_close_579e7b41b8f75b7d"),__wbg_close_d05def0a38bd6dc7:_(function(){return f(function(e){e.close()},arguments)},
"__wbg_close_d05def0a38bd6dc7"),__wbg_compile_99a80024076a7964:_(function(){return f(function(e,t,n,s){return e.compile(
h(t,n),s)},arguments)},"__wbg_compile_99a80024076a7964"),__wbg_createObjectURL_27c3997ca0913632:_(function(){return f(function(e,t){
let n=URL.createObjectURL(t),s=p(n,o.__wbindgen_malloc,o.__wbindgen_realloc),i=d;w().setInt32((e>>>0)+4,i,!0),w().setInt32(
(e>>>0)+0,s,!0)},arguments)},"__wbg_createObjectURL_27c3997ca0913632"),__wbg_data_36943f61a27ce864:_(function(e){return e.
data},"__wbg_data_36943f61a27ce864"),__wbg_destroy_164dd68c13fe09e9:_(function(e){e.destroy()},"__wbg_destroy_164dd68c13\
fe09e9"),__wbg_done_21a969b4bf5772fb:_(function(e){return e.done},"__wbg_done_21a969b4bf5772fb"),__wbg_elastichandle_new:_(
function(e){return P.__wrap(e)},"__wbg_elastichandle_new"),__wbg_entries_63e0d256603b0ad6:_(function(e){return Object.entries(
e)},"__wbg_entries_63e0d256603b0ad6"),__wbg_error_73905380a1fcfef9:_(function(e){console.error(e)},"__wbg_error_73905380\
a1fcfef9"),__wbg_getRandomValues_2dd18d196cda08aa:_(function(){return f(function(e,t){globalThis.crypto.getRandomValues(
z(e,t))},arguments)},"__wbg_getRandomValues_2dd18d196cda08aa"),__wbg_get_3725b6c1ab262b60:_(function(){return f(function(e,t){
return Reflect.get(e,t)},arguments)},"__wbg_get_3725b6c1ab262b60"),__wbg_get_3cff25fa59904b7a:_(function(e,t){return e[t>>>
0]},"__wbg_get_3cff25fa59904b7a"),__wbg_get_ce7b8250a72cbec9:_(function(){return f(function(e,t){return Reflect.get(e,t)},
arguments)},"__wbg_get_ce7b8250a72cbec9"),__wbg_get_unchecked_c433d9bd21adda30:_(function(e,t){return e[t>>>0]},"__wbg_g\
et_unchecked_c433d9bd21adda30"),__wbg_grouphandle_new:_(function(e){return O.__wrap(e)},"__wbg_grouphandle_new"),__wbg_has_7ecd91cf01cc2a6a:_(
function(){return f(function(e,t){return Reflect.has(e,t)},arguments)},"__wbg_has_7ecd91cf01cc2a6a"),__wbg_instanceof_ArrayBuffer_401a52be8adfc044:_(
function(e){let t;try{t=e instanceof ArrayBuffer}catch{t=!1}return t},"__wbg_instanceof_ArrayBuffer_401a52be8adfc044"),__wbg_instanceof_Uint8Array_12e63a09294277d5:_(
function(e){let t;try{t=e instanceof Uint8Array}catch{t=!1}return t},"__wbg_instanceof_Uint8Array_12e63a09294277d5"),__wbg_isArray_be604e9114d2452d:_(
function(e){return Array.isArray(e)},"__wbg_isArray_be604e9114d2452d"),__wbg_isEmulated_d97975143c239ae6:_(function(e){return e.
isEmulated},"__wbg_isEmulated_d97975143c239ae6"),__wbg_isSafeInteger_8b0b3a47d09f29c7:_(function(e){return Number.isSafeInteger(
e)},"__wbg_isSafeInteger_8b0b3a47d09f29c7"),__wbg_iterator_216612e736f8115d:_(function(){return Symbol.iterator},"__wbg_\
iterator_216612e736f8115d"),__wbg_length_3ab5ad809ab3438d:_(function(e){return e.length},"__wbg_length_3ab5ad809ab3438d"),
__wbg_length_6113f018ede03ea4:_(function(e){return e.length},"__wbg_length_6113f018ede03ea4"),__wbg_new_5089343ca03027d8:_(
function(e,t){try{var n={a:e,b:t},s=_((c,a)=>{let u=n.a;n.a=0;try{return ee(u,n.b,c,a)}finally{n.a=u}},"cb0");return new Promise(
s)}finally{n.a=0}},"__wbg_new_5089343ca03027d8"),__wbg_new_5171a2fe04949f0c:_(function(e){return new Uint8Array(e)},"__w\
bg_new_5171a2fe04949f0c"),__wbg_new_5c129466051b228f:_(function(){return new Object},"__wbg_new_5c129466051b228f"),__wbg_new_60348465cee0d6ac:_(
function(){return new Array},"__wbg_new_60348465cee0d6ac"),__wbg_new_d6f26371fd0dced4:_(function(e,t){return new TypeError(
h(e,t))},"__wbg_new_d6f26371fd0dced4"),__wbg_new_d8ed25e98a95d30d:_(function(){return f(function(e,t){return new WebSocket(
h(e,t))},arguments)},"__wbg_new_d8ed25e98a95d30d"),__wbg_new_dea539dc646f0239:_(function(){return f(function(){return new MessageChannel},
arguments)},"__wbg_new_dea539dc646f0239"),__wbg_new_typed_5626f04d075a71c3:_(function(e,t){try{var n={a:e,b:t},s=_((c,a)=>{
let u=n.a;n.a=0;try{return ee(u,n.b,c,a)}finally{n.a=u}},"cb0");return new Promise(s)}finally{n.a=0}},"__wbg_new_typed_5\
626f04d075a71c3"),__wbg_new_with_length_42af8354baf50688:_(function(e){return new Uint8Array(e>>>0)},"__wbg_new_with_len\
gth_42af8354baf50688"),__wbg_new_with_options_6fac06b801db064f:_(function(){return f(function(e,t,n){return new Worker(h(
e,t),n)},arguments)},"__wbg_new_with_options_6fac06b801db064f"),__wbg_new_with_str_sequence_and_options_c0980391cad2ab51:_(
function(){return f(function(e,t){return new Blob(e,t)},arguments)},"__wbg_new_with_str_sequence_and_options_c0980391cad\
2ab51"),__wbg_next_36e14f37bad54402:_(function(){return f(function(e){return e.next()},arguments)},"__wbg_next_36e14f37b\
ad54402"),__wbg_next_dd439279f17ec83f:_(function(e){return e.next},"__wbg_next_dd439279f17ec83f"),__wbg_now_075f6f244bcc14ae:_(
function(){return performance.now()},"__wbg_now_075f6f244bcc14ae"),__wbg_now_a59dd7a18b7754ac:_(function(){return Date.now()},
"__wbg_now_a59dd7a18b7754ac"),__wbg_of_332b2602b4deb34b:_(function(e,t,n){return Array.of(e,t,n)},"__wbg_of_332b2602b4de\
b34b"),__wbg_of_a3a75503a6932b13:_(function(e,t){return Array.of(e,t)},"__wbg_of_a3a75503a6932b13"),__wbg_of_ed8a4961ac8ae579:_(
function(e){return Array.of(e)},"__wbg_of_ed8a4961ac8ae579"),__wbg_port1_97663cd223ce19f7:_(function(e){return e.port1},
"__wbg_port1_97663cd223ce19f7"),__wbg_port2_4eebfc0258c78ff5:_(function(e){return e.port2},"__wbg_port2_4eebfc0258c78ff5"),
__wbg_postMessage_305dd652dec8ed9d:_(function(){return f(function(e,t){e.postMessage(t)},arguments)},"__wbg_postMessage_\
305dd652dec8ed9d"),__wbg_postMessage_eb3dd4f12ca8bd34:_(function(){return f(function(e,t){e.postMessage(t)},arguments)},
"__wbg_postMessage_eb3dd4f12ca8bd34"),__wbg_preventDefault_9d2a2b6573c700e6:_(function(e){e.preventDefault()},"__wbg_pre\
ventDefault_9d2a2b6573c700e6"),__wbg_prototypesetcall_b166d12b7c89fd45:_(function(e,t,n){Uint8Array.prototype.set.call(z(
e,t),n)},"__wbg_prototypesetcall_b166d12b7c89fd45"),__wbg_push_8026389f4b07dd0c:_(function(e,t){return e.push(t)},"__wbg\
_push_8026389f4b07dd0c"),__wbg_queueMicrotask_9e73c5a742105aee:_(function(e){return e.queueMicrotask},"__wbg_queueMicrot\
ask_9e73c5a742105aee"),__wbg_queueMicrotask_b2213c44829576f6:_(function(e){queueMicrotask(e)},"__wbg_queueMicrotask_b221\
3c44829576f6"),__wbg_reject_8a6afad64423db5b:_(function(e){return Promise.reject(e)},"__wbg_reject_8a6afad64423db5b"),__wbg_release_6cb4371220a9a451:_(
function(e,t){e.release(t>>>0)},"__wbg_release_6cb4371220a9a451"),__wbg_request_cf187554938e9f6e:_(function(){return f(function(e,t,n,s){
return navigator.locks.request(h(e,t),n,s)},arguments)},"__wbg_request_cf187554938e9f6e"),__wbg_resolve_d51a0e2292cabc19:_(
function(e){return Promise.resolve(e)},"__wbg_resolve_d51a0e2292cabc19"),__wbg_revokeObjectURL_922b4fdd629a0388:_(function(){
return f(function(e,t){URL.revokeObjectURL(h(e,t))},arguments)},"__wbg_revokeObjectURL_922b4fdd629a0388"),__wbg_send_2d143f660cd82509:_(
function(){return f(function(e,t){e.send(t)},arguments)},"__wbg_send_2d143f660cd82509"),__wbg_send_d830fb0c9e7c753c:_(function(){
return f(function(e,t,n){e.send(h(t,n))},arguments)},"__wbg_send_d830fb0c9e7c753c"),__wbg_setTimeout_98d9e1ec0fa68b48:_(
function(){return f(function(e,t){return setTimeout(e,t)},arguments)},"__wbg_setTimeout_98d9e1ec0fa68b48"),__wbg_set_5012e78bd1a6c33b:_(
function(){return f(function(e,t,n){return Reflect.set(e,t,n)},arguments)},"__wbg_set_5012e78bd1a6c33b"),__wbg_set_8d34fee8070a4c9f:_(
function(e,t,n){e[t>>>0]=n},"__wbg_set_8d34fee8070a4c9f"),__wbg_set_a98a859696168913:_(function(e,t,n){e.set(z(t,n))},"_\
_wbg_set_a98a859696168913"),__wbg_set_binaryType_f4ebd05bf4b992c9:_(function(e,t){e.binaryType=ke[t]},"__wbg_set_binaryT\
ype_f4ebd05bf4b992c9"),__wbg_set_e4b9a833d288759a:_(function(e,t,n){e[t]=n},"__wbg_set_e4b9a833d288759a"),__wbg_set_onclose_2e676adfa51c3b0f:_(
function(e,t){e.onclose=t},"__wbg_set_onclose_2e676adfa51c3b0f"),__wbg_set_onerror_0be077111fffe25a:_(function(e,t){e.onerror=
t},"__wbg_set_onerror_0be077111fffe25a"),__wbg_set_onerror_4d86c34efa7281d5:_(function(e,t){e.onerror=t},"__wbg_set_oner\
ror_4d86c34efa7281d5"),__wbg_set_onmessage_77fea007b1ce432f:_(function(e,t){e.onmessage=t},"__wbg_set_onmessage_77fea007\
b1ce432f"),__wbg_set_onmessage_b9036ab83bc82254:_(function(e,t){e.onmessage=t},"__wbg_set_onmessage_b9036ab83bc82254"),__wbg_set_onmessage_fe2df943d7b47b70:_(
function(e,t){e.onmessage=t},"__wbg_set_onmessage_fe2df943d7b47b70"),__wbg_set_onopen_d5cc70d04188440e:_(function(e,t){e.
onopen=t},"__wbg_set_onopen_d5cc70d04188440e"),__wbg_set_type_328093a0de19c133:_(function(e,t){e.type=Te[t]},"__wbg_set_\
type_328093a0de19c133"),__wbg_set_type_4e1c3bc4cef0b343:_(function(e,t,n){e.type=h(t,n)},"__wbg_set_type_4e1c3bc4cef0b34\
3"),__wbg_static_accessor_GLOBAL_47606f218b307e03:_(function(){let e=typeof global>"u"?void 0:global;return g(e)?0:j(e)},
"__wbg_static_accessor_GLOBAL_47606f218b307e03"),__wbg_static_accessor_GLOBAL_THIS_22ac21ed1560b23a:_(function(){let e=typeof globalThis>
"u"?void 0:globalThis;return g(e)?0:j(e)},"__wbg_static_accessor_GLOBAL_THIS_22ac21ed1560b23a"),__wbg_static_accessor_SELF_b39968026d1b6fb3:_(
function(){let e=typeof self>"u"?void 0:self;return g(e)?0:j(e)},"__wbg_static_accessor_SELF_b39968026d1b6fb3"),__wbg_static_accessor_WINDOW_f2f01d66551f7b80:_(
function(){let e=typeof window>"u"?void 0:window;return g(e)?0:j(e)},"__wbg_static_accessor_WINDOW_f2f01d66551f7b80"),__wbg_subarray_634e19f4ececfa14:_(
function(e,t,n){return e.subarray(t>>>0,n>>>0)},"__wbg_subarray_634e19f4ececfa14"),__wbg_submit_dc502422da1d0ae0:_(function(){
return f(function(e,t,n,s,i,c,a){return e.submit(t>>>0,n,s,i>>>0,c,a>>>0)},arguments)},"__wbg_submit_dc502422da1d0ae0"),
__wbg_then_422d77e2c6507bf1:_(function(e,t,n){return e.then(t,n)},"__wbg_then_422d77e2c6507bf1"),__wbg_then_b17062cf4c443ea4:_(
function(e,t){return e.then(t)},"__wbg_then_b17062cf4c443ea4"),__wbg_type_3ef0c5780b96c206:_(function(e,t){let n=t.type,
s=p(n,o.__wbindgen_malloc,o.__wbindgen_realloc),i=d;w().setInt32((e>>>0)+4,i,!0),w().setInt32((e>>>0)+0,s,!0)},"__wbg_ty\
pe_3ef0c5780b96c206"),__wbg_upload_5895ecd9ce853ca2:_(function(){return f(function(e,t,n,s,i){e.upload(t>>>0,n>>>0,z(s,i))},
arguments)},"__wbg_upload_5895ecd9ce853ca2"),__wbg_value_f345d42ca4540d36:_(function(e){return e.value},"__wbg_value_f34\
5d42ca4540d36"),__wbg_warn_cf705b0450b1954e:_(function(e){console.warn(e)},"__wbg_warn_cf705b0450b1954e"),__wbindgen_generic_0000000000000001:_(
function(e,t){return G(e,t,je)},"__wbindgen_generic_0000000000000001"),__wbindgen_generic_0000000000000002:_(function(e,t){
return G(e,t,Re)},"__wbindgen_generic_0000000000000002"),__wbindgen_generic_0000000000000003:_(function(e,t){return G(e,
t,Se)},"__wbindgen_generic_0000000000000003"),__wbindgen_generic_0000000000000004:_(function(e,t){return G(e,t,Ee)},"__w\
bindgen_generic_0000000000000004"),__wbindgen_generic_0000000000000005:_(function(e){return e},"__wbindgen_generic_00000\
00000000005"),__wbindgen_generic_0000000000000006:_(function(e,t){return h(e,t)},"__wbindgen_generic_0000000000000006"),
__wbindgen_generic_0000000000000007:_(function(e){return BigInt.asUintN(64,e)},"__wbindgen_generic_0000000000000007"),__wbindgen_init_externref_table:_(
function(){let e=o.__wbindgen_externrefs;e.set(0,void 0),e.set(1024,void 0),e.set(1025,null),e.set(1026,!0),e.set(1027,!1)},
"__wbindgen_init_externref_table")}}}_(ie,"__wbg_get_imports");function Se(r,e){o.wasm_bindgen_5104ebe3656ec90a___convert__closures_____invoke_______true_(
r,e)}_(Se,"wasm_bindgen_5104ebe3656ec90a___convert__closures_____invoke_______true_");function Ee(r,e){return o.wasm_bindgen_5104ebe3656ec90a___convert__closures_____invoke___js_sys_aec10a59fdf1dce2___Promise__true_(
r,e)}_(Ee,"wasm_bindgen_5104ebe3656ec90a___convert__closures_____invoke___js_sys_aec10a59fdf1dce2___Promise__true_");function Re(r,e,t){
o.wasm_bindgen_5104ebe3656ec90a___convert__closures_____invoke___web_sys_fa8a98cf5647a0c3___features__gen_MessageEvent__MessageEvent______true_(
r,e,t)}_(Re,"wasm_bindgen_5104ebe3656ec90a___convert__closures_____invoke___web_sys_fa8a98cf5647a0c3___features__gen_Mes\
sageEvent__MessageEvent______true_");function je(r,e,t){let n=o.wasm_bindgen_5104ebe3656ec90a___convert__closures_____invoke___wasm_bindgen_5104ebe3656ec90a___JsValue__core_641134fb57596b42___result__Result_____wasm_bindgen_5104ebe3656ec90a___JsError___true_(
r,e,t);if(n[1])throw V(n[0])}_(je,"wasm_bindgen_5104ebe3656ec90a___convert__closures_____invoke___wasm_bindgen_5104ebe36\
56ec90a___JsValue__core_641134fb57596b42___result__Result_____wasm_bindgen_5104ebe3656ec90a___JsError___true_");function ee(r,e,t,n){
o.wasm_bindgen_5104ebe3656ec90a___convert__closures_____invoke___js_sys_aec10a59fdf1dce2___Function_fn_wasm_bindgen_5104ebe3656ec90a___JsValue_____wasm_bindgen_5104ebe3656ec90a___sys__Undefined___js_sys_aec10a59fdf1dce2___Function_fn_wasm_bindgen_5104ebe3656ec90a___JsValue_____wasm_bindgen_5104ebe3656ec90a___sys__Undefined_______true_(
r,e,t,n)}_(ee,"wasm_bindgen_5104ebe3656ec90a___convert__closures_____invoke___js_sys_aec10a59fdf1dce2___Function_fn_wasm\
_bindgen_5104ebe3656ec90a___JsValue_____wasm_bindgen_5104ebe3656ec90a___sys__Undefined___js_sys_aec10a59fdf1dce2___Funct\
ion_fn_wasm_bindgen_5104ebe3656ec90a___JsValue_____wasm_bindgen_5104ebe3656ec90a___sys__Undefined_______true_");var ke=[
"blob","arraybuffer"],Te=["classic","module"],te=typeof FinalizationRegistry>"u"?{register:_(()=>{},"register"),unregister:_(
()=>{},"unregister")}:new FinalizationRegistry(r=>o.__wbg_bufferhandle_free(r,1)),ne=typeof FinalizationRegistry>"u"?{register:_(
()=>{},"register"),unregister:_(()=>{},"unregister")}:new FinalizationRegistry(r=>o.__wbg_devicehandle_free(r,1)),re=typeof FinalizationRegistry>
"u"?{register:_(()=>{},"register"),unregister:_(()=>{},"unregister")}:new FinalizationRegistry(r=>o.__wbg_elastichandle_free(
r,1)),_e=typeof FinalizationRegistry>"u"?{register:_(()=>{},"register"),unregister:_(()=>{},"unregister")}:new FinalizationRegistry(
r=>o.__wbg_grouphandle_free(r,1));function j(r){let e=o.__externref_table_alloc();return o.__wbindgen_externrefs.set(e,r),
e}_(j,"addToExternrefTable0");function k(r,e){if(!(r instanceof e))throw new Error(`expected instance of ${e.name}`)}_(k,
"_assertClass");var se=typeof FinalizationRegistry>"u"?{register:_(()=>{},"register"),unregister:_(()=>{},"unregister")}:
new FinalizationRegistry(r=>o.__wbindgen_destroy_closure(r.a,r.b));function ce(r){switch(typeof r){case"number":case"boo\
lean":case"undefined":return`${r}`;case"string":return JSON.stringify(r);case"bigint":return`${r}n`;case"symbol":return r.
description!==void 0?`Symbol(${r.description})`:"Symbol";case"function":return typeof r.name=="string"&&r.name!==""?`Fun\
ction(${r.name})`:"Function";case"object":{if(r===null)return"null";if(Array.isArray(r))return"["+Array.from(r,ce).join(
", ")+"]";if(r instanceof Error)return`${r.name}: ${r.message}
${r.stack}`;let e=toString.call(r),t=/\[object ([^\]]+)\]/.exec(e)?.[1];if(t===void 0)return e;if(t==="Object")try{return"\
Object("+JSON.stringify(r)+")"}catch{return"Object"}return t}}}_(ce,"debugString");function Oe(r,e){return r=r>>>0,xe().
subarray(r/8,r/8+e)}_(Oe,"getArrayF64FromWasm0");function z(r,e){return r=r>>>0,T().subarray(r/1,r/1+e)}_(z,"getArrayU8F\
romWasm0");var E=null;function w(){return(E===null||E.buffer.detached===!0||E.buffer.detached===void 0&&E.buffer!==o.memory.
buffer)&&(E=new DataView(o.memory.buffer)),E}_(w,"getDataViewMemory0");var U=null;function xe(){return(U===null||U.byteLength===
0)&&(U=new Float64Array(o.memory.buffer)),U}_(xe,"getFloat64ArrayMemory0");function h(r,e){if(r=r>>>0,e<=12){let t=T(),n=r+
e,s="",i=r;for(;i+4<=n;i+=4){let c=t[i],a=t[i+1],u=t[i+2],b=t[i+3];if((c|a|u|b)>127)break;s+=String.fromCharCode(c,a,u,b)}
for(;i<n&&!(t[i]>127);i++)s+=String.fromCharCode(t[i]);if(i===n)return s}return Ie(T().subarray(r,r+e))}_(h,"getStringFr\
omWasm0");var I=null;function T(){return(I===null||I.byteLength===0)&&(I=new Uint8Array(o.memory.buffer)),I}_(T,"getUint\
8ArrayMemory0");function f(r,e){try{return r.apply(this,e)}catch(t){let n=j(t);return o.__wbindgen_exn_store(n),null}}_(
f,"handleError");function g(r){return r==null}_(g,"isLikeNone");function G(r,e,t){let n={a:r,b:e,cnt:1},s=_((...i)=>{n.cnt++;
let c=n.a;n.a=0;try{return t(c,n.b,...i)}finally{n.a=c,s._wbg_cb_unref()}},"real");return s._wbg_cb_unref=()=>{--n.cnt===
0&&(o.__wbindgen_destroy_closure(n.a,n.b),n.a=0,se.unregister(n))},se.register(s,n,n),s}_(G,"makeMutClosure");function Fe(r,e){
let t=e(r.length*4,4)>>>0;for(let n=0;n<r.length;n++){let s=j(r[n]);w().setUint32(t+4*n,s,!0)}return d=r.length,t}_(Fe,"\
passArrayJsValueToWasm0");function p(r,e,t){if(t===void 0){let a=M.encode(r),u=e(a.length,1)>>>0;return T().subarray(u,u+
a.length).set(a),d=a.length,u}let n=r.length,s=e(n,1)>>>0,i=T(),c=0;for(;c<n;c++){let a=r.charCodeAt(c);if(a>127)break;i[s+
c]=a}if(c!==n){c!==0&&(r=r.slice(c)),s=t(s,n,n=c+r.length*3,1)>>>0;let a=T().subarray(s+c,s+n),u=M.encodeInto(r,a);c+=u.
written,s=t(s,n,c,1)>>>0}return d=c,s}_(p,"passStringToWasm0");function V(r){let e=o.__wbindgen_externrefs.get(r);return o.
__externref_table_dealloc(r),e}_(V,"takeFromExternrefTable0");var $=new TextDecoder("utf-8",{ignoreBOM:!0});$.decode();var Ue=2146435072,
X=0;function Ie(r){return X+=r.length,X>=Ue&&($=new TextDecoder("utf-8",{ignoreBOM:!0}),$.decode(),X=r.length),$.decode(
r)}_(Ie,"decodeText");var M=new TextEncoder;"encodeInto"in M||(M.encodeInto=function(r,e){let t=M.encode(r);return e.set(
t),{read:r.length,written:t.length}});var d=0,Me,Pe,o;function ae(r,e){return Pe=r,o=r.exports,Me=e,E=null,U=null,I=null,
o.__wbindgen_start(),o}_(ae,"__wbg_finalize_init");async function Be(r,e){if(typeof Response=="function"&&r instanceof Response){
if(!r.ok)throw new Error(`failed to fetch Wasm: ${r.status} ${r.statusText} fetching '${r.url}'`);if(typeof WebAssembly.
instantiateStreaming=="function")try{return await WebAssembly.instantiateStreaming(r,e)}catch(s){if(t(r.type)&&r.headers.
get("Content-Type")!=="application/wasm")console.warn("`WebAssembly.instantiateStreaming` failed because your server doe\
s not serve Wasm with `application/wasm` MIME type. Falling back to `WebAssembly.instantiate` which is slower. Original \
error:\n",s);else throw s}let n=await r.arrayBuffer();return await WebAssembly.instantiate(n,e)}else{let n=await WebAssembly.
instantiate(r,e);return n instanceof WebAssembly.Instance?{instance:n,module:r}:n}function t(n){switch(n){case"basic":case"\
cors":case"default":return!0}return!1}_(t,"expectedResponseType")}_(Be,"__wbg_load");function ue(r){if(o!==void 0)return o;
r!==void 0&&(Object.getPrototypeOf(r)===Object.prototype?{module:r}=r:console.warn("using deprecated parameters for `ini\
tSync()`; pass a single object instead"));let e=ie();r instanceof WebAssembly.Module||(r=new WebAssembly.Module(r));let t=new WebAssembly.
Instance(r,e);return ae(t,r)}_(ue,"initSync");var F;async function fe(r){return o!==void 0?o:(F===void 0&&(F=Ce(r),F.catch(
()=>{F=void 0})),F)}_(fe,"__wbg_init");async function Ce(r){r!==void 0&&(Object.getPrototypeOf(r)===Object.prototype?{module_or_path:r}=
r:console.warn("using deprecated parameters for the initialization function; pass a single object instead")),r===void 0&&
(r=new URL("webccl.wasm",import.meta.url));let e=ie();(typeof r=="string"||typeof Request=="function"&&r instanceof Request||
typeof URL=="function"&&r instanceof URL)&&(r=fetch(r));let{instance:t,module:n}=await Be(await r,e);return ae(t,n)}_(Ce,
"__wbg_init_once");var be=["internal","out-of-memory","validation"],We=/Firefox/.test(globalThis.navigator?.userAgent),q=class{static{_(this,
"Stages")}#e;#t;#n;#r=[];#_=0;#s=!1;constructor(e,t,n,s){let{STORAGE:i,COPY_SRC:c,COPY_DST:a,MAP_READ:u}=GPUBufferUsage,
b=e.createBindGroupLayout({entries:[{binding:0,visibility:GPUShaderStage.COMPUTE,buffer:{type:"storage"}}]});this.#e=e,this.
isEmulated=e.adapterInfo?.isFallbackAdapter===!0,this.#t=e.createPipelineLayout({bindGroupLayouts:[b]}),this.#n=this.#o(
()=>Array.from({length:t},()=>{let y=e.createBuffer({size:n,usage:i|c|a}),A=e.createBuffer({size:s,usage:u|a}),v=e.createBindGroup(
{layout:b,entries:[{binding:0,resource:{buffer:y}}]});return{work:y,download:A,binding:v}}))}#o(e){for(let t of be)this.#e.
pushErrorScope(t);try{return e()}finally{this.#r.push(...be.map(()=>this.#e.popErrorScope()))}}upload(e,t,n){this.#e.queue.
writeBuffer(this.#n[e].work,t,n)}compile(e,t){return this.#o(()=>{let n=this.#e.createShaderModule({code:e});return this.#e.
createComputePipeline({layout:this.#t,compute:{module:n,entryPoint:"main",constants:t}})})}async submit(e,t,n,s,i,c){let a=this.#n[e];
this.#o(()=>{let v=this.#e.createCommandEncoder(),D=_(m=>typeof m=="string"?a[m]:m,"buffer"),L=_(([m,ye,he,me,Ae])=>v.copyBufferToBuffer(
D(m),ye,D(he),me,Ae),"copy");if(t.forEach(L),n){let m=v.beginComputePass();m.setPipeline(n),m.setBindGroup(0,a.binding),
m.dispatchWorkgroups(s),m.end()}i.forEach(L),this.#e.queue.submit([v.finish()])});let u=a.download.mapAsync(GPUMapMode.READ,
0,c);this.#_++,this.#i();let b=Promise.all([Promise.all(this.#r.splice(0)),u]),[y]=await b.finally(()=>this.#_--),A=y.find(
Boolean);if(A)throw A;return new Uint8Array(a.download.getMappedRange(0,c))}async#i(){if(!(this.#s||!We)){for(this.#s=!0,
await Q();this.#_>0;await Q())this.#e.queue.submit([]);this.#s=!1}}release(e){this.#n[e].download.unmap()}destroy(){for(let{
work:e,download:t}of this.#n)e.destroy(),t.destroy()}};var De={Float16Array:"f16",Float32Array:"f32",Float64Array:"f64",Int8Array:"i8",Int16Array:"i16",Int32Array:"i32",BigInt64Array:"\
i64",Uint8Array:"u8",Uint16Array:"u16",Uint32Array:"u32",BigUint64Array:"u64"},de=new WeakMap,Le=0,le=new WeakMap;function ge(r){
let e=de.get(r)??++Le;return de.set(r,e),e}_(ge,"allocationOf");function ze(r){let e=_((...n)=>new q(r,...n),"makeStages"),
t=le.get(r)??new R(e);return le.set(r,t),t}_(ze,"handleOf");function J(r,e){if(Object.prototype.toString.call(e)!=="[obj\
ect Object]")throw new TypeError(`${r} must be an object`)}_(J,"expectObject");function B(r,e,t){J(r,e);let n=Object.keys(
e).find(s=>!t.includes(s));if(n)throw new TypeError(`${r} cannot have "${n}", only ${t.join(", ")}`)}_(B,"expectKeys");var we=_(
r=>De[Object.prototype.toString.call(r).slice(8,-1)],"typeOf");function N(r,e){if(Array.isArray(r))return l.list(r.map(u=>N(
u,e)));let t=ArrayBuffer.isView(r)?{buffer:r,dtype:we(r)}:r??{},{buffer:n,dtype:s,offset:i,count:c,device:a=e}=t;if(typeof s!=
"string"||!(ArrayBuffer.isView(n)||n?.usage))throw new TypeError("a buffer is a typed array, { buffer, dtype }, or a lis\
t of those");if(ArrayBuffer.isView(n)){B("an array with a type",t,["buffer","dtype"]);let u=we(n)??"u8";if(u!==s&&u!=="u\
8"&&!(u==="u16"&&s.endsWith("f16")))throw new TypeError(`an array of ${u} cannot hold ${s}`);let b=new Uint8Array(n.buffer,
n.byteOffset,n.byteLength);return l.array(s,b,ge(n.buffer))}if(B("a GPU buffer",t,["buffer","dtype","offset","count","de\
vice"]),!a)throw new TypeError("a GPUBuffer needs its device: join(url, { device })");if(~n.usage&(GPUBufferUsage.COPY_SRC|
GPUBufferUsage.COPY_DST))throw new TypeError("a GPUBuffer needs the usages COPY_SRC and COPY_DST");return l.gpu(s,ze(a),
n,ge(n),n.size,i??0,c)}_(N,"describeBuffer");function Ge(r,e){if(r===void 0||typeof r=="string")return{op:r};if(r&&"scal\
e"in r){if(B("a scaled sum",r,["scale"]),e.scale!=null)throw new TypeError("the scale is given twice");if(typeof r.scale==
"number")return{op:"sum",scale:r.scale}}else if(r?.name&&r.wgsl)return{op:r.name,wgsl:r.wgsl};throw new TypeError("an op\
eration is a name, { scale }, or { name, wgsl }")}_(Ge,"describeOp");function C(r,e,t,n,s){try{s?B("the options",t,s):J(
"the options",t);let{signal:i}=t;if(i!==void 0&&!(i instanceof AbortSignal))throw new TypeError("a signal is an AbortSig\
nal");let c=[{...n,...Ge(n.op,t)},{...t}];return r instanceof Object&&"input"in r?(B("a pair of buffers",r,["input","out\
put"]),{call:[N(r.input,e),N(r.output,e),...c],signal:i}):{call:[N(r,e),void 0,...c],signal:i}}catch(i){return{call:[l.refused(
i.message),void 0,{},{}]}}}_(C,"describeCall");var Y=class extends Error{static{_(this,"WebcclError")}constructor(e,t,n){super(t),this.name="WebcclError",this.kind=e,this.
rank=n}},pe=_(r=>Array.isArray(r)?new Y(r[0],r[1],r[2]):r,"translate");function W(r){try{return r()}catch(e){throw pe(e)}}
_(W,"attempt");async function S(r,e,t=()=>{}){e?.aborted&&t(),e?.addEventListener("abort",t);try{return await r}catch(n){
throw e?.throwIfAborted(),pe(n)}finally{e?.removeEventListener("abort",t)}}_(S,"settle");var x=class r{static{_(this,"Group")}#e;constructor(e,t){this.#e=e,this.device=t,this.rank=e.rank(),this.size=e.size(),this.
members=e.members(),this.roster=e.roster(),this.algorithm=e.algorithm()}get adapter(){if(!this.device)return globalThis.
navigator?.gpu?"wasm SIMD":"wasm SIMD (no WebGPU)";let{vendor:e,architecture:t,description:n,isFallbackAdapter:s}=this.device.
adapterInfo??{};return`${n||[e,t].filter(Boolean).join(" ")||"An unnamed adapter"} (WebGPU${s?", emulated on the CPU":""}\
)`}get links(){return this.#e.links()}get waits(){let e=this.#e.waits();return this.roster.map((t,n)=>({forRank:e[2*n],forLink:e[2*
n+1]}))}routes(e,{algorithm:t,channels:n,arrangement:s}){return this.#e.routes(e,t,n,s)}#t(e,t,n,s={}){let{call:i,signal:c}=C(
t,this.device,n,s),a=_(()=>this.abort(c?.reason),"stop");return c?.aborted&&a(),S(this.#e.call(e,...i),c,a)}allReduce(e,t="\
sum",n={}){return this.#t("all-reduce",e,n,{op:t})}reduce(e,t,n,s={}){return this.#t("reduce",e,s,{op:t,root:n})}reduceScatter(e,t="\
sum",n={}){return this.#t("reduce-scatter",e,n,{op:t})}broadcast(e,t,n={}){return this.#t("broadcast",e,n,{root:t})}allGather(e,t={}){
return this.#t("all-gather",e,t)}gather(e,t,n={}){return this.#t("gather",e,n,{root:t})}scatter(e,t,n={}){return this.#t(
"scatter",e,n,{root:t})}allToAll(e,t={}){return this.#t("all-to-all",e,t)}barrier(e={}){return this.#t("barrier",new Uint8Array,
e)}send(e,t,n=0,s={}){return this.#t("send",e,s,{peer:t,tag:n})}receive(e,t,n=0,s={}){return this.#t("receive",e,s,{peer:t,
tag:n})}async split(e,t=0){if(![e,t].every(Number.isSafeInteger))throw new TypeError("a colour and a key are integers");
return new r(await S(this.#e.split(e,t)),this.device)}subgroup(e,t){if(typeof e!="string")throw new TypeError("a sub-gro\
up's name is a string");let n=W(()=>this.#e.subgroup(e,t));return new r(n,this.device)}setDeadline(e){W(()=>this.#e.setDeadline(
e))}async recover(){let[e,t]=await S(this.#e.recover());return{group:new r(e,this.device),ranks:t}}abort(e){this.#e.abort(
String(e))}close(){return S(this.#e.close())}};var H=class{static{_(this,"Elastic")}#e;#t;#n;constructor(e,t){this.#e=e,this.#t=t}get group(){return this.#n??=new x(this.#e.
group(),this.#t),this.#n}get rank(){return this.group.rank}get size(){return this.group.size}get steps(){return this.#e.
steps()}setDeadline(e){W(()=>this.#e.setDeadline(e)),this.#n=void 0}#r(e,t){return S(e,t,()=>this.#e.cancel()).finally(()=>{
this.#n=void 0})}async sync(e,t={}){let{call:n,signal:s}=C(e,this.#t,t,{},["signal"]);if(n[1])throw new TypeError("the s\
tate is one buffer or a list, not a pair");return{newcomers:await this.#r(this.#e.sync(n[0]),s)}}async allReduce(e,t="su\
m",n={}){let{call:s,signal:i}=C(e,this.#t,n,{op:t}),[c,a]=await this.#r(this.#e.allReduce(...s),i);return{stats:c,contributors:a}}close(){
return this.#e.cancel(),this.group.close()}};var K;function gt(r){ue({module:r}),K=Promise.resolve()}_(gt,"useModule");async function Z(r,e=globalThis.location?.href,t){
if(J("the options",t),e===void 0){let{WEBCCL_URL:c,RANK:a}=Reflect.get(globalThis,"process")?.env??{};if(!c)throw new TypeError(
"outside a page, joining needs the hub's address, or `webccl run`");return Z(r,c,{rank:a?Number(a):void 0,...t})}K??=fe().
catch(c=>{throw K=void 0,c}),await K,t.signal?.throwIfAborted();let n=_(()=>{},"stop"),s=new Promise(c=>{n=_(()=>c(0),"s\
top")}),i=t.kernels??(t.device?.adapterInfo?.isFallbackAdapter?"host":void 0);return S(oe(String(e),r,{...t,kernels:i},s),
t.signal,n)}_(Z,"enter");async function wt(r,e={}){return new x(await Z(!1,r,e),e.device)}_(wt,"join");async function pt(r,e={}){
return new H(await Z(!0,r,e),e.device)}_(pt,"joinElastic");export{H as Elastic,x as Group,Y as WebcclError,wt as join,pt as joinElastic,gt as useModule};
